import shutil
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from triage.errors import CheckFailed, InputError
from triage.review import CANNOT_TELL, Question, create_queue
from triage.review.access import Person, admit
from triage.review.dispatcher import SECONDS_HELD, Dispatcher
from triage.review.queue import Submission
from triage.review.results import summarise
from triage.review.verification import verify_reviews

ANA, BEN, CY = Person("ana"), Person("ben"), Person("cy", adjudicates=True)


def answer(dispatcher, person, grade):
    return dispatcher.answer(person, Submission(dispatcher.take(person)["record"]["item"], grade))


def tamper(queue, statement):
    with closing(sqlite3.connect(queue.path / "queue.sqlite")) as database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {name}")
        database.executescript(statement)


def test_any_question_gives_settled_answers_and_each_coders(queue_of):
    queue = queue_of(3, Question.of("Was it a deer?", ["yes", "no"]), twice=1)
    queue.record("Ana", {"r0": "yes", "r1": "yes", "r2": CANNOT_TELL})
    queue.record("ben", {"r0": "yes", "r1": "no"})
    assert not queue.progress().finished
    queue.record("cy", {"r1": "no"}, adjudicate=True)
    assert queue.progress().finished
    assert queue.settled().select("grade", "source").rows() == [
        ("yes", "reviewer"),
        ("no", "adjudicated"),
        (CANNOT_TELL, "reviewer"),
    ]
    assert queue.answers()["reviewer"].to_list() == ["ana"] * 3 + ["ben"] * 2 + ["cy"]


def test_making_a_queue_again_keeps_its_reviews_and_never_replaces_it(tmp_path):
    question, records = Question.of("Deer?", ["yes", "no"]), pl.DataFrame({"record_id": ["a", "b"]})
    create_queue(tmp_path / "q", question, records).record("ana", {"a": "yes"})
    assert create_queue(tmp_path / "q", question, records).progress().open == 1
    with pytest.raises(InputError, match="never replaced"):
        create_queue(tmp_path / "q", question, records.reverse())
    assert [path.name for path in tmp_path.iterdir()] == ["q"]


def test_a_queue_is_its_owners_alone(queue_of, is_private):
    admit((queue := queue_of(2)).path)
    queue.record("ana", {"r0": "O"})
    assert all(map(is_private, [queue.path, *queue.path.iterdir()]))


def test_one_bad_answer_records_none(queue_of):
    with pytest.raises(InputError, match="not an answer"):
        (queue := queue_of(2)).record("ana", {"r0": "O", "r1": "maybe"})
    assert queue.answers().is_empty()


def test_only_the_chosen_share_is_graded_twice_and_never_by_one_person(queue_of):
    dispatcher = Dispatcher(queue := queue_of(40, twice=0.25))
    while waiting := [person for person in (ANA, BEN) if dispatcher.take(person)["record"]]:
        for person in waiting:
            answer(dispatcher, person, "O")
    people = queue.answers().group_by("item").agg(pl.len(), distinct=pl.col("reviewer").n_unique())
    assert sorted(people["len"]) == sorted(people["distinct"]) == [1] * 30 + [2] * 10


def test_an_abandoned_record_passes_on_and_a_late_answer_still_counts(queue_of):
    now = [1000.0]
    dispatcher = Dispatcher(queue := queue_of(2), clock=lambda: now[0])
    assert dispatcher.take(ANA)["record"]["item"] == dispatcher.take(ANA)["record"]["item"] == 0
    now[0] += SECONDS_HELD + 1
    assert dispatcher.take(BEN)["record"]["item"] == 0
    now[0] += 7
    dispatcher.answer(BEN, Submission(0, "O"))
    dispatcher.answer(ANA, Submission(0, "KA"))
    assert queue.progress().disputed == 1
    assert summarise(queue).figures["all_reviewers"]["median_seconds"] == 7


def test_the_suggestion_stays_on_the_server_until_the_answer(queue_of):
    dispatcher = Dispatcher(queue := queue_of(3))
    assert "KA" not in str(dispatcher.take(ANA))
    assert answer(dispatcher, ANA, "O")["last"]["suggestion"] == "KA"
    assert dispatcher.undo(ANA, 0)["record"]["item"] == 0
    answer(dispatcher, ANA, "KA")
    assert queue.answers().select("grade", "informed").rows() == [("KA", True)]
    assert Dispatcher(queue, show_suggestion=True).take(BEN)["record"]["suggestion"] == "KA"


def test_a_repeated_call_adds_nothing_and_others_records_cannot_be_answered(queue_of):
    dispatcher = Dispatcher(queue := queue_of(3))
    assert answer(dispatcher, ANA, "O") == dispatcher.answer(ANA, Submission(0, "O"))
    with pytest.raises(InputError, match="no longer yours"):
        dispatcher.answer(BEN, Submission(1, "O"))
    dispatcher.undo(BEN, 0)
    assert queue.head.number == 1


def test_an_adjudicated_answer_cannot_be_undone(queue_of):
    dispatcher = Dispatcher(queue_of(1, twice=1))
    for person, grade in [(ANA, "O"), (BEN, "KA"), (CY, "BC")]:
        answer(dispatcher, person, grade)
    with pytest.raises(InputError, match="adjudicated"):
        dispatcher.undo(ANA, 0)


def test_records_in_someones_spreadsheet_go_to_nobody_else(queue_of):
    dispatcher = Dispatcher(queue_of(3))
    dispatcher.reserve(ANA, dispatcher.available(ANA, 2))
    assert dispatcher.available(BEN) == [2]


def test_a_lapsed_reservation_can_be_renewed(queue_of):
    now = [1.0]
    dispatcher = Dispatcher(queue_of(3), clock=lambda: now[0])
    dispatcher.reserve(ANA, dispatcher.available(ANA, 2))
    now[0] += 8 * 86_400
    assert dispatcher.available(BEN) == [0, 1, 2]
    dispatcher.reserve(ANA, dispatcher.available(ANA, 2))
    assert dispatcher.available(BEN) == [2]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from([ANA, BEN, CY]), st.sampled_from(["O", "KA", "undo"])), max_size=25))
def test_any_mix_of_answers_and_undoing_keeps_the_chain_and_counts_true(queue_of, steps):
    dispatcher = Dispatcher(queue := queue_of(5, twice=0.6))
    for person, step in steps:
        view = dispatcher.take(person)
        if step != "undo" and view["record"]:
            answer(dispatcher, person, step)
        elif view["last"] and (person.adjudicates or queue.settled()["source"][view["last"]["item"]] != "adjudicated"):
            dispatcher.undo(person, view["last"]["item"])
    assert verify_reviews(queue.path).problems == []
    assert queue.progress().settled == queue.settled()["grade"].count()
    assert dispatcher.take(ANA)["progress"]["yours"] == len(queue.answers().filter(reviewer="ana"))


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE events SET grade = 'KA' WHERE number = 2", "review 2 is changed"),
        ("UPDATE events SET reviewer = 'ben' WHERE number = 3", "review 3 is changed"),
        ("UPDATE events SET seconds = 9 WHERE number = 1", "review 1 is changed"),
        ("DELETE FROM events WHERE number = 2", "review 2 is changed or missing"),
        (
            "DELETE FROM events WHERE number = 3; UPDATE work SET status = 'open', grade = NULL WHERE item = 2",
            "the end",
        ),
        ("UPDATE work SET grade = 'KA'", "do not follow"),
        ("UPDATE work SET record_id = 'other' WHERE item = 1", "do not follow"),
        ("UPDATE items SET content = replace(content, 'Story', 'Tale')", "records shown"),
        ("UPDATE definition SET content = replace(content, 'abc', 'abd')", "review 1"),
        ("DROP TABLE events", "damaged"),
    ],
)
def test_every_change_is_found(queue_of, statement, problem):
    (queue := queue_of(3, parent="abc")).record("ana", dict.fromkeys(["r0", "r1", "r2"], "O"))
    assert verify_reviews(queue.path, parent="abc").problems == []
    tamper(queue, statement)
    assert problem in " ".join(verify_reviews(queue.path).problems)
    with pytest.raises(CheckFailed):
        summarise(queue)


def test_a_cut_tail_cannot_be_written_over_or_hidden_from_a_kept_head(queue_of, tmp_path):
    (queue := queue_of(3)).record("ana", {"r0": "O"})
    earlier = shutil.copytree(queue.path, tmp_path / "earlier")
    queue.record("ana", {"r1": "O"})
    assert verify_reviews(earlier).problems == []
    assert "expected head" in verify_reviews(earlier, head=queue.head.hash).problems[0]
    assert "another run" in verify_reviews(earlier, parent="f" * 64).problems[0]
    tamper(queue, "DELETE FROM events WHERE number = 2")
    with pytest.raises(CheckFailed, match="missing from the end"):
        queue.record("ana", {"r2": "O"})


def test_links_outlive_the_server_until_renewed_or_left_out(queue_of):
    first = admit(path := queue_of(1).path, ["ana", "ben"])
    assert admit(path) == first
    assert {person.name for token, person in admit(path, ["ana"]).items() if token in first} == {"ana", "adjudicator"}
    assert not admit(path, renew=True).keys() & first.keys()


def test_a_reviewers_counts_do_not_tell_whether_they_disagree(queue_of):
    def counts_after(grade):
        dispatcher = Dispatcher(queue := queue_of(3, twice=1))
        queue.record("ana", dict.fromkeys(["r0", "r1", "r2"], "O"))
        assert dispatcher.take(BEN)["progress"] == {"yours": 0, "left": 3}
        return answer(dispatcher, BEN, grade)["progress"], dispatcher.take(ANA)["progress"]

    assert counts_after("O") == counts_after("KA") == ({"yours": 1, "left": 2}, {"yours": 3, "left": 0})


def test_a_late_copy_of_an_answer_or_an_undo_changes_nothing(queue_of):
    dispatcher = Dispatcher(queue := queue_of(2))
    version = dispatcher.take(ANA)["record"]["version"]
    saved = dispatcher.answer(ANA, Submission(0, "O"), version)["last"]["version"]
    dispatcher.undo(ANA, 0, saved)
    with pytest.raises(InputError, match="changed in another tab"):
        dispatcher.answer(ANA, Submission(0, "O"), version)
    answer(dispatcher, ANA, "KA")
    with pytest.raises(InputError, match="not undone"):
        dispatcher.undo(ANA, 0, saved)
    assert queue.answers()["grade"].to_list() == ["KA"]


def test_an_adjudicator_cannot_overrule_two_who_have_come_to_agree(queue_of):
    dispatcher = Dispatcher(queue := queue_of(1, twice=1))
    queue.record("ana", {"r0": "O"})
    queue.record("ben", {"r0": "KA"})
    dispatcher.take(CY)
    queue.record("ben", {"r0": "O"}, replace=True)
    with pytest.raises(InputError, match="no longer in dispute"):
        dispatcher.answer(CY, Submission(0, "KA"))
    assert queue.settled()["grade"].to_list() == ["O"]
