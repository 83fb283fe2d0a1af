"use strict";
// Whatever comes from the server is put on the page as text, never as HTML.

const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const whole = (number) => Math.round(number).toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const cards = new Map();
const OFFLINE = "The server is not answering. Try again when it is back.";
let chosen = [];

async function call(method, path, body) {
  const isFile = body instanceof Blob;
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, body: isFile ? body : JSON.stringify(body) }).catch(() => {
    throw new Error(OFFLINE);
  });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? OFFLINE);
  return response;
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

// Runs what a button does. The button waits meanwhile, and an error appears in its card.
async function attempt(button, action) {
  const error = button.closest(".card").querySelector(".error");
  error.textContent = "";
  button.disabled = true;
  try {
    await action();
  } catch (failure) {
    error.textContent = failure.message;
    error.scrollIntoView({ block: "nearest" });
  }
  button.disabled = false;
  await refresh();
}

function choose(files) {
  chosen = [...files];
  byId("chosen").textContent = chosen.length ? `Chosen: ${chosen.map((file) => file.name).join(", ")}` : "";
}

function refuseOverLimits() {
  const limits = byId("new").dataset;
  const large = chosen.find((file) => file.size > limits.file);
  if (!chosen.length) throw new Error("Choose the month's files first.");
  if (large) throw new Error(`${large.name} is over ${limits.file / 1e6} MB. Zip it, or split it.`);
  if (chosen.length > limits.files) throw new Error(`That is over ${limits.files} files. Zip them.`);
  if (chosen.reduce((sum, file) => sum + file.size, 0) > limits.month) {
    throw new Error(`Those files are over ${limits.month / 1e9} GB in all. Zip them.`);
  }
}

// The browser still holds the files, so an upload waits for a server that has stopped.
async function patiently(...request) {
  for (;;) {
    try {
      return await call(...request);
    } catch (failure) {
      if (failure.message !== OFFLINE) throw failure;
      const file = request[2];
      if (file instanceof Blob) {
        await file.slice(0, 1).arrayBuffer().catch(() => {
          throw new Error(`${file.name} cannot be read. If it is a folder, choose the files in it.`);
        });
      }
      await new Promise((resume) => setTimeout(resume, 2000));
    }
  }
}

async function addMonth() {
  refuseOverLimits();
  const { number } = await (await call("POST", "months", { name: byId("name").value.trim() })).json();
  try {
    for (const [index, file] of chosen.entries()) {
      byId("uploading").textContent = `Sending ${file.name} (${index + 1} of ${chosen.length})…`;
      await patiently("PUT", `months/${number}/files/${encodeURIComponent(file.name)}`, file);
    }
    await patiently("POST", `months/${number}/start`, {});
  } catch (failure) {
    await call("DELETE", `months/${number}`);
    throw failure;
  } finally {
    byId("uploading").textContent = "";
  }
  byId("new").reset();
  choose([]);
}

async function download(card, month, what) {
  const query = new URLSearchParams({ every_month: card.querySelector("[data-every]").checked });
  for (const select of card.querySelectorAll("[data-by]")) if (select.value) query.append("by", select.value);
  const response = await call("GET", `months/${month.number}/${what}?${query}`);
  const file = response.headers.get("content-disposition").split('"')[1];
  const covers = what === "counts" && query.get("every_month") === "true" ? "All months" : month.name;
  const link = element("a", "", { href: URL.createObjectURL(await response.blob()), download: `${covers} ${file}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function newCard(month) {
  const card = byId("month").content.firstElementChild.cloneNode(true);
  const path = `months/${month.number}`;
  const onClick = (button, action) => button.addEventListener("click", () => attempt(button, action));
  onClick(card.querySelector("[data-do=remove]"), async () => {
    if (confirm(`Remove ${month.name} and the files that were sent for it?`)) await call("DELETE", path);
  });
  onClick(card.querySelector("[data-do=start]"), () => {
    const answers = { lost: [], accept: [] };
    for (const select of card.querySelectorAll("[data-list=unlike] select")) answers[select.value].push(select.name);
    return call("POST", `${path}/start`, answers);
  });
  for (const button of card.querySelectorAll("[data-download]")) {
    onClick(button, () => download(card, month, button.dataset.download));
  }
  for (const part of card.querySelectorAll("[data-queue]")) {
    part.append(byId("queue").content.cloneNode(true));
    const form = part.querySelector("form");
    const names = (input) => input.value.split(/[,;]/).map((name) => name.trim()).filter(Boolean);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const team = { reviewers: names(form.reviewers), adjudicators: names(form.adjudicators) };
      attempt(form.querySelector("button"), () => call("POST", `${path}/${part.dataset.queue}/team`, team));
    });
  }
  return card;
}

function setText(part, name, text) {
  part.querySelector(`[data-text=${name}]`).textContent = text;
}

// A list is drawn again only when it changes, so that a choice or the keyboard's focus in it is not lost.
function setList(list, items, draw) {
  if (list.dataset.drawn === JSON.stringify(items)) return false;
  list.dataset.drawn = JSON.stringify(items);
  list.replaceChildren(...items.map(draw));
  return true;
}

function question(column) {
  const select = element("select", "", { name: column });
  select.append(new Option("is wrong, so send the crashes that depend on it to reviewers", "lost"));
  select.append(new Option("is right as it stands", "accept"));
  const label = element("label", `“${column}” `, { className: "row" });
  label.append(select);
  return label;
}

function linkItem(person) {
  const text = `Link for ${person.name}${person.adjudicates ? " (settles disagreements)" : ""}`;
  const copy = element("button", "Copy");
  copy.addEventListener("click", async () => {
    await navigator.clipboard.writeText(person.link);
    copy.textContent = "Copied";
  });
  const item = element("li", "");
  item.append(element("a", text, { href: person.link, target: "_blank" }), copy);
  return item;
}

function showQueue(part, queue) {
  const answered = queue.records - queue.open;
  const disputed = queue.disputed ? ` Reviewers disagree on ${whole(queue.disputed)}.` : "";
  setText(part, "progress", `${whole(answered)} of ${whole(queue.records)} records in this queue have been read.${disputed}`);
  Object.assign(part.querySelector("progress"), { max: queue.records || 1, value: answered });
  if (setList(part.querySelector("[data-list=links]"), queue.links, linkItem)) {
    const names = (role) => queue.links.filter((each) => each.adjudicates === role).map((each) => each.name).join(", ");
    const form = part.querySelector("form");
    [form.reviewers.value, form.adjudicators.value] = [names(false), names(true)];
  }
  const isLocal = queue.links[0]?.link.startsWith("http:");
  const reach = isLocal ? " They open only on this computer, until whoever runs the server gives it a network address." : "";
  setText(part, "reach", queue.links.length ? `Give each person their own link.${reach}` : "");
}

function neededText({ needed, severe }) {
  const aim = `to know the number of ${severe} crashes within 10%`;
  if (!needed.reviews) return `Enough has been read ${aim}.`;
  if (needed.sample_share === null) return `About ${whole(needed.reviews)} more must be read ${aim}.`;
  return `This month's queue is too small ${aim}. Counting several months together is more precise.`;
}

function recheckText(found) {
  const changed = `Reviewers have changed ${whole(found.suspects_wrong + found.sampled_wrong)} of the codes.`;
  if (found.error_rate === null) return found.suspects_read ? changed : "";
  const interval = `${percent(found.error_rate_low)} to ${percent(found.error_rate_high)}`;
  return `${changed} About ${percent(found.error_rate)} of all the codes are wrong (${interval}).`;
}

function showResults(card, month) {
  setText(card, "summary", `${whole(month.records)} crashes were graded, and ${whole(month.deferred)} of them need a person.`);
  setList(card.querySelector("[data-list=warnings]"), [...month.drift, ...month.warnings], (text) => element("li", text));
  const steady = month.drift.length || !month.drift_checked ? [] : ["No drift was found between these crashes and those that the model learnt from."];
  setText(card, "notes", [...steady, ...month.notes].join(" "));
  for (const [which, queue] of Object.entries(month.queues)) showQueue(card.querySelector(`[data-queue=${which}]`), queue);
  for (const part of card.querySelectorAll("[data-part=suspects]")) part.hidden = !month.recheck;
  setText(card, "recheck", month.recheck ? recheckText(month.recheck) : "");
  setList(card.querySelector("[data-list=counts]"), month.counts, (count) => {
    const row = element("tr", "");
    const cells = [count.level, whole(count.estimate), `${whole(count.low)} to ${whole(count.high)}`];
    row.append(...cells.map((text) => element("td", text)));
    return row;
  });
  setText(card, "basis", `${month.basis} ${neededText(month)}`);
  for (const select of card.querySelectorAll("[data-by]")) {
    setList(select, ["", ...month.count_by], (column) => new Option(column || "nothing", column));
  }
}

function show(card, month) {
  for (const part of card.querySelectorAll("[data-when]")) part.hidden = part.dataset.when !== month.state;
  card.querySelector("[data-do=remove]").hidden = month.state === "working";
  setText(card, "name", month.name);
  setText(card, "files", month.files.join(", "));
  setText(card, "step", `${month.step}…`);
  setText(card, "error", month.error);
  setText(card, "problem", month.problem ?? "");
  setList(card.querySelector("[data-list=unlike]"), month.unlike, question);
  if (month.state === "done") showResults(card, month);
}

async function refresh() {
  const months = await call("GET", "months").then((response) => response.json()).catch(() => null);
  byId("offline").hidden = months !== null;
  if (months === null) return;
  for (const [number, card] of cards) {
    if (!months.some((month) => month.number === number)) card.remove();
  }
  for (const month of months) {
    if (!cards.has(month.number)) {
      cards.set(month.number, newCard(month));
      byId("months").prepend(cards.get(month.number));
    }
    show(cards.get(month.number), month);
  }
  byId("history").hidden = !months.some((month) => month.state === "done");
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, 2000);
}

byId("history").href = `history/?token=${encodeURIComponent(token)}`;
byId("files").addEventListener("change", (event) => choose(event.target.files));
byId("new").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(event.target.querySelector("button"), addMonth);
});
// A file that is dropped anywhere counts, since the browser would otherwise leave the page to open it.
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") choose(event.dataTransfer.files);
  });
}
keepFresh();
