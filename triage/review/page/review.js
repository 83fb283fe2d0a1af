"use strict";
// Whatever comes from a record goes into the page as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const adjudicates = document.body.dataset.adjudicates === "1";
const choices = [...document.querySelectorAll("[data-grade]")];
const main = document.querySelector("main");
const count = (number) => number.toLocaleString("en");
let view = {};
let busy = false;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function warn(message) {
  $("problem").textContent = message;
  $("problem").hidden = !message;
}

// Every call is safe to repeat, so one that gets no reply is sent until the server is back.
async function post(action, content) {
  for (;;) {
    try {
      const response = await fetch(`api/${action}`, {
        method: "POST",
        headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
        body: JSON.stringify(content),
        signal: AbortSignal.timeout(90000),
      });
      return await response.json();
    } catch {
      warn("The server is not answering. Keep this page open: it will carry on when the server is back.");
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }
}

async function call(action, content = {}) {
  if (busy) return;
  busy = true;
  const reply = await post(action, content);
  const current = reply.error ? await post("next", {}) : reply;
  warn(reply.error ?? "");
  if (!current.error) show(current);
  busy = false;
}

function marked(text, term) {
  const pattern = term && new RegExp(`(${term.replace(/[^\p{L}\p{N}]+/gu, "[^\\p{L}\\p{N}]+")})`, "iu");
  return (pattern ? text.split(pattern) : [text]).map((part, index) => (index % 2 ? element("mark", part) : part));
}

function suggested({ suggestion, hint }) {
  return suggestion ? ["The model said ", element("b", suggestion), hint ? ` (${hint}).` : "."] : [hint ?? ""];
}

function showRecord(record) {
  $("record-id").textContent = record.record_id;
  $("narrative").replaceChildren(...marked(record.narrative || "This record has no narrative.", record.highlight));
  $("narrative").classList.toggle("blank", !record.narrative);
  document.querySelectorAll("dd").forEach((cell, index) => {
    cell.textContent = record.fields[index] ?? "blank";
    cell.classList.toggle("blank", record.fields[index] === null);
  });
  const lines = (record.answers ?? []).map(({ reviewer, grade, note }) =>
    element("li", `${reviewer} answered `, element("b", grade), note ? `: “${note}”` : ""));
  $("answers").replaceChildren(...lines);
  $("suggestion").hidden = !record.suggestion && !record.hint;
  $("suggestion").replaceChildren(...suggested(record));
}

function showIdle({ open, disputed, second }) {
  const left = [[open, "open"], [second, "waiting for a second reviewer"], [disputed, "to adjudicate"]]
    .filter(([number]) => number).map(([number, what]) => `${count(number)} ${what}`).join(", ");
  $("idle-title").textContent = !left ? "All done" : adjudicates ? "No disagreement waits for you" : "Nothing is left for you";
  $("idle-text").textContent = left
    ? `With others: ${left}. Anything that comes to you will appear here.`
    : "Every record is settled. You can close this page.";
}

function show(next) {
  const { record, last, progress } = next;
  if (record?.item !== view.record?.item) {
    $("note").value = next.note ?? "";
    main.scrollTop = 0;
    main.focus();
  }
  view = next;
  const settled = progress.records - progress.open - progress.disputed;
  $("progress").textContent = `${count(settled)} of ${count(progress.records)} settled`
    + (adjudicates ? ` · ${count(progress.disputed)} to adjudicate` : "");
  $("yours").textContent = `· ${count(progress.yours)} answered`;
  $("meter").value = progress.records ? settled / progress.records : 1;
  $("record").hidden = !record;
  $("idle").hidden = Boolean(record);
  for (const control of [...choices, $("note")]) control.disabled = !record;
  $("undo").disabled = !last;
  const saved = last ? [`Previous record, ${last.record_id}: saved as `, element("b", last.grade), ". ", ...suggested(last)] : [];
  $("last").replaceChildren(...saved);
  if (record) showRecord(record);
  else showIdle(progress);
}

for (const choice of choices) {
  choice.onclick = () => call("answer", { item: view.record.item, grade: choice.dataset.grade, note: $("note").value });
}
$("undo").onclick = () => call("undo", { item: view.last.item });

document.onkeydown = (event) => {
  // A held key must not grade records that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (event.target === $("note")) {
    if (key === "enter" || key === "escape") main.focus();
  } else if (key === "/") {
    event.preventDefault();
    $("note").focus();
  } else if (key.length === 1) {
    (key === "z" ? $("undo") : choices.find((choice) => choice.dataset.keys.includes(key)))?.click();
  }
};

main.tabIndex = -1;
setInterval(() => view.record === null && call("next"), 5000);
call("next");
