"""The page under the slips that people make, on a server in this process that can be stopped and started."""

import datetime
import json
import random
import re
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest
import uvicorn
from playwright.sync_api import Error, expect

from triage.review.access import Person
from triage.review.dispatcher import Dispatcher
from triage.review.server import USUAL_PORT, application
from triage.web.listening import listen

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)
TEAM = {"ana": Person("ana"), "ben": Person("ben"), "cy": Person("cy", adjudicates=True)}
KEYS = {"o": "O", "b": "BC", "k": "KA", "u": "cannot tell"}
ENTER = "\ue007"  # WebDriver's code for the key.
LONGER_THAN_A_KEY_WAITS = 1600


class Site:
    """Each person's token is their name."""

    def __init__(self, queue, people, public_url):
        self.queue, self.people, self.public_url, self.port = queue, people, public_url, 0
        self.start()

    def start(self):
        listener, self.origins = listen("127.0.0.1", self.port, self.public_url, USUAL_PORT)
        self.port = listener.getsockname()[1]
        app = application(Dispatcher(self.queue), self.people, self.origins)
        self.server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()

    def open(self, context, name="ana"):
        page = context.new_page()
        page.goto(self.link(name))
        return ready(page)

    def link(self, name="ana"):
        return f"{self.origins[0]}/?token={name}"

    def saved(self):
        return self.queue.answers().sort("item").select("record_id", "grade", "note").rows()


@pytest.fixture
def site_of(queue_of):
    sites = []

    def make(records, people=TEAM, public_url=None, **options):
        sites.append(Site(queue_of(records, **options), people, public_url))
        return sites[-1]

    yield make
    for site in sites:
        site.stop()


@pytest.fixture
def context(browser):
    with browser.new_context() as made:
        yield made


def ready(page):
    expect(page.locator("#note:enabled, #idle:visible").first).to_be_visible()
    return page


def press(page, key, note=""):
    """Enter sends a key's answer without the wait."""
    if note:
        page.fill("#note", note)
        page.keyboard.press("Enter")
    page.keyboard.press(key)
    page.keyboard.press("Enter")
    return page


def test_a_double_click_gives_one_grade(site_of, context):
    page = (site := site_of(5)).open(context)
    page.hover("[data-grade=KA]")
    page.mouse.down(), page.mouse.up()
    expect(page.locator("#record-id")).to_have_text("r1")
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    page.wait_for_timeout(500)
    assert site.saved() == [("r0", "KA", None)]


@pytest.mark.parametrize("note", ["ok, back door was buckled", "zebra", "the 2 cars"])
def test_a_note_typed_without_the_slash_grades_nothing(site_of, context, note):
    page = (site := site_of(5)).open(context)
    page.keyboard.type(note)
    page.wait_for_timeout(LONGER_THAN_A_KEY_WAITS)
    assert site.saved() == []
    page.keyboard.press("Enter")
    page.keyboard.press("k")
    expect(page.locator("#last")).to_contain_text(f"saved as KA, with the note “{note}”")
    assert site.saved() == [("r0", "KA", note)]


def test_controls_lock_while_the_server_is_away_and_a_reload_loses_nothing(site_of, context):
    page = (site := site_of(3)).open(context)
    site.stop()
    press(page, "o", "first")
    expect(page.locator("#problem")).to_contain_text("Your answer O for r0 is not saved yet")
    assert page.locator("button:enabled, input:enabled").count() == 0
    page.keyboard.type("z/note\nk\n")
    page.close()
    site.start()
    expect(site.open(context).locator("#last")).to_contain_text("r0: saved as O")
    assert site.saved() == [("r0", "O", "first")]


def test_a_hung_server_is_noticed_long_before_the_request_times_out(site_of, context):
    page = (site := site_of(3)).open(context)
    with site.queue.reading():
        press(page, "o")
        expect(page.locator("#problem")).to_contain_text("not answering", timeout=15_000)
    expect(page.locator("#problem")).to_be_hidden()
    assert site.saved() == [("r0", "O", None)]


def test_two_tabs_keep_both_notes_and_undo_names_its_record(site_of, context):
    first, second = (site := site_of(4)).open(context), site.open(context)
    ready(press(first, "o", "one"))
    ready(press(first, "b"))
    ready(press(second, "k", "two"))
    expect(second.locator("#problem")).to_contain_text("already answered O for r0, so KA was not saved")
    assert second.inner_text("#undo-text") == "Undo O for r0"
    ready(press(second, "z"))
    ready(press(second, "k"))
    assert site.saved() == [("r0", "KA", "one; two"), ("r1", "BC", None)]


def test_undoing_twice_and_reloading_brings_back_each_record_with_its_note(site_of, context):
    page = (site := site_of(4)).open(context)
    for key, note in [("o", "one"), ("o", "two"), ("z", ""), ("z", "")]:
        ready(press(page, key, note))
    page.reload()
    for key in "kb":
        press(ready(page), key)
    expect(page.locator("#record-id")).to_have_text("r2")
    assert site.saved() == [("r0", "KA", "one"), ("r1", "BC", "two")]


def test_a_dispute_that_ends_leaves_the_adjudicators_page(site_of, context):
    site = site_of(1, twice=1)
    site.queue.record("ana", {"r0": "O"})
    ben = ready(press(site.open(context, "ben"), "k"))
    cy = site.open(context, "cy")
    expect(cy.locator("#record")).to_be_visible()
    expect(press(ben, "z").locator("#notice")).to_contain_text("is undone")
    ready(press(ready(ben), "o"))
    expect(cy.locator("#notice")).to_have_text("Record r0 no longer needs your ruling.")
    expect(cy.locator("#idle-title")).to_have_text("All done")


def test_the_only_reviewer_finishes_and_a_second_sees_their_own_work(site_of, context):
    site = site_of(2, {name: TEAM[name] for name in ("ana", "cy")}, twice=1)
    page = ready(press(ready(press(site.open(context), "o")), "o"))
    expect(page.locator("#idle-title")).to_have_text("All done")
    expect(site.open(context, "cy").locator("#idle-title")).to_have_text("All done")
    site.people["ben"] = TEAM["ben"]
    expect(site.open(context, "ben").locator(".person")).to_have_text("ben · 0 answered · 2 left")


@pytest.mark.parametrize(("width", "height"), [(360, 640), (768, 1024)])
def test_a_small_touch_screen_explains_the_grades_and_shows_the_record(site_of, browser, width, height):
    columns = {"narrative": ["The car left the road. " * 30] * 3, "hint": ["O 60%, BC 20%, KA 20%"] * 3}
    with browser.new_context(viewport={"width": width, "height": height}, has_touch=True, is_mobile=True) as context:
        page = (site := site_of(3, columns=columns)).open(context)
        for shown in [page.locator("h1"), *page.locator(".choices small").all()]:
            expect(shown).to_be_in_viewport(ratio=1)
        assert "estimate it" in page.inner_text("#guidance")
        assert page.locator("main").bounding_box()["height"] > 0.6 * height
        assert page.evaluate("document.documentElement.scrollWidth") == width
        box = page.locator("[data-grade=BC]").bounding_box()
        assert box["height"] >= 40
        for _ in range(2):
            page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
        expect(page.locator("#last")).to_contain_text("O is likelier, but the model also weighs")
        assert site.saved() == [("r0", "BC", None)]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_and_that_of_a_cut_off_link_are_accessible(site_of, browser, accessibility_faults, scheme):
    with browser.new_context(color_scheme=scheme) as context:
        site = site_of(2, columns={"field.speed": ["50", None]})
        page = ready(press(site.open(context), "o"))
        assert accessibility_faults(page) == []
        assert page.goto(site.link()[:-1]).status == 401
        assert page.inner_text("h1") == "This link does not work"
        assert accessibility_faults(page) == []


def tls_proxy(folder):
    """Ends TLS for localhost, and passes the bytes to its `target` port on this machine."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.datetime.now(datetime.UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(1))
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "proxy.pem").write_bytes(private + certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "proxy.pem")

    def relay(connection, _, proxy):
        with (
            suppress(OSError),
            tls.wrap_socket(connection, server_side=True) as outer,
            socket.create_connection(("127.0.0.1", proxy.target)) as inner,
        ):
            while data := (source := select.select([outer, inner], [], [])[0][0]).recv(65_536):
                (inner if source is outer else outer).sendall(data)

    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay)
    proxy.daemon_threads = True
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return proxy


def test_a_review_passes_through_a_tls_proxy(site_of, browser, tmp_path):
    with tls_proxy(tmp_path) as proxy, browser.new_context(ignore_https_errors=True) as context:
        site = site_of(2, public_url=f"https://localhost:{proxy.server_address[1]}")
        proxy.target = site.port
        page = ready(press(site.open(context), "k", "by proxy"))
        assert page.url.startswith("https://")
        assert site.saved() == [("r0", "KA", "by proxy")]
        proxy.shutdown()


@pytest.fixture
def firefox(tmp_path):
    """A way to send WebDriver BiDi commands to headless Firefox, and a tab. Playwright drives only its own build."""
    from websockets.sync.client import connect

    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    command = [program, "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, ExitStack() as stack:
        stack.callback(process.kill)
        address = next(line.split()[-1] for line in process.stderr if "BiDi listening" in line)
        connection = stack.enter_context(connect(f"{address}/session", proxy=None, open_timeout=60))

        def send(method, **parameters):
            connection.send(json.dumps({"id": 1, "method": method, "params": parameters}))
            return json.loads(connection.recv(60))["result"]

        send("session.new", capabilities={})
        yield send, send("browsingContext.create", type="tab")["context"]
        send("browser.close")
        process.wait(60)


def test_firefox_takes_a_note_an_answer_and_an_undo(site_of, firefox):
    (send, tab), site = firefox, site_of(3)
    send("browsingContext.navigate", context=tab, url=site.link(), wait="complete")
    unlocked = "new Promise((done) => setInterval(() => document.querySelector('#note:enabled') && done(), 50))"
    for typed in ["bad bend", "o", "z", "k", None]:
        send("script.evaluate", expression=unlocked, target={"context": tab}, awaitPromise=True)
        if typed:
            strokes = [{"type": kind, "value": key} for key in typed + ENTER for kind in ("keyDown", "keyUp")]
            send("input.performActions", context=tab, actions=[{"type": "key", "id": "keys", "actions": strokes}])
    assert site.saved() == [("r0", "KA", "bad bend")]


def test_random_keys_reloads_tabs_and_restarts_leave_exactly_what_was_acknowledged(site_of, context):
    site, chance = site_of(60), random.Random(4)
    tabs, acknowledged, meant, undone = [site.open(context), site.open(context)], {}, set(), 0
    for step in range(60):
        page = chance.choice(tabs)
        move = chance.choice(["grade", "grade", "grade", "undo", "reload", "typing", "restart"])
        if move == "reload":
            page.reload()
            ready(page)
        elif move == "typing":
            page.keyboard.type(f"{chance.choice('obkuz')}{chance.choice('aeiy')}{step}\n")
        elif move == "undo":
            if page.is_enabled("#undo"):
                ready(press(page, "z"))
                if found := re.search(r"for (\w+) is undone", page.text_content("#notice")):
                    acknowledged.pop(found[1], None)
                    undone += 1
        else:
            key, record = chance.choice(list(KEYS)), page.inner_text("#record-id")
            meant.add((record, KEYS[key]))
            if move == "restart":
                site.stop()
            press(page, key, chance.choice(["", f"note {step}"]))
            if move == "restart":
                page.keyboard.type("zk\n")
                with suppress(Error):
                    page.reload()
                site.start()
                tabs.remove(page)
                page.close()
                tabs.append(page := site.open(context))
            ack = re.match(r"Previous record, (\w+): saved as ([\w ]+)(?:, with the note “(.*)”)?\.", last(page))
            if ack:
                acknowledged[ack[1]] = ack[2], ack[3]
    stored = {record: (grade, note) for record, grade, note in site.saved()}
    assert stored == acknowledged
    assert {(record, grade) for record, (grade, _) in stored.items()} <= meant
    assert len(stored) > 5 and undone > 2 and any(note for _, note in stored.values())


def last(page):
    return ready(page).text_content("#last")
