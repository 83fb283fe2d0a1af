"use strict";
// Whatever comes from a record goes into the page as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const { owner } = document.body.dataset;
const adjudicates = document.body.dataset.adjudicates === "1";
const hasSecondReviewer = Number(document.body.dataset.reviewers) > 1;
const choices = [...document.querySelectorAll("[data-grade]")];
const main = document.querySelector("main");
const count = (number) => number.toLocaleString("en");
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// In milliseconds. A key acts only if no other follows, since it may be the first letter of a note.
const KEY_WAIT = 600;
const KEY_WAIT_ON_UNREAD_RECORD = 1200;
const TIME_TO_NOTICE = 1000;
const DOUBLE_CLICK = 400;
const PATIENCE = 1500;

let view = {};
let locked = true;
let armed = null;
let shownAt = 0;
let deafUntil = 0;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function say(id, message) {
  $(id).textContent = message;
  $(id).hidden = !message;
}

// Showing a record

function marked(text, term) {
  const pattern = term && new RegExp(`(${term.replace(/[^\p{L}\p{N}]+/gu, "[^\\p{L}\\p{N}]+")})`, "iu");
  return (pattern ? text.split(pattern) : [text]).map((part, index) => (index % 2 ? element("mark", part) : part));
}

function suggested({ suggestion, hint, why }) {
  if (!suggestion) return [hint ?? ""];
  return ["The model said ", element("b", suggestion), hint ? ` (${hint}).` : ".", why ? ` ${why}` : ""];
}

// A unit or person comes as one line, such as "Sex: Male; Age: 41".
function detailRow(line) {
  const cells = line.split(/; (?=[^;]+?: )/).map((cell) => {
    const [name, ...value] = cell.split(": ");
    return element("span", element("small", name), " ", value.join(": "));
  });
  return element("li", ...cells);
}

function showRecord(record) {
  const narrative = record.narrative || record.unreadable || "This record has no narrative.";
  $("record-id").textContent = record.record_id;
  $("narrative").replaceChildren(...marked(narrative, record.highlight));
  $("narrative").classList.toggle("blank", !record.narrative);
  for (const cell of document.querySelectorAll("[data-field]")) {
    const value = record.fields[cell.dataset.field];
    cell.textContent = value ?? (record.unreadable ? "not read" : "blank");
    cell.classList.toggle("blank", value === null);
  }
  for (const list of document.querySelectorAll("[data-rows]")) {
    const rows = record.fields[list.dataset.rows];
    list.replaceChildren(...(rows === null ? [element("li", "none")] : rows.split("\n").map(detailRow)));
  }
  const lines = (record.answers ?? []).map(({ reviewer, grade, note }) =>
    element("li", `${reviewer} answered `, element("b", grade), note ? `: “${note}”` : ""));
  $("answers").replaceChildren(...lines);
  $("suggestion").hidden = !record.suggestion && !record.hint;
  $("suggestion").replaceChildren(...suggested(record));
}

function showIdle({ left, open, second }) {
  const elsewhere = adjudicates ? left + open + (hasSecondReviewer ? second : 0) : left;
  const waiting = adjudicates ? "No disagreement waits for you" : "Nothing is free for you just now";
  $("idle-title").textContent = elsewhere ? waiting : "All done";
  $("idle-text").textContent = elsewhere
    ? `With others: ${count(elsewhere)}. Anything that comes to you will appear here.`
    : "No record needs your answer. You can close this page.";
}

function showLast(last) {
  $("undo-text").textContent = last ? `Undo ${last.grade} for ${last.record_id}` : "Undo";
  if (!last) return $("last").replaceChildren();
  const note = last.note ? `, with the note “${last.note}”` : "";
  $("last").replaceChildren(
    `Previous record, ${last.record_id}: saved as `, element("b", last.grade), `${note}. `, ...suggested(last));
}

function show(next) {
  const { record, last, progress } = next;
  const isNew = record?.item !== view.record?.item;
  view = next;
  if (isNew) {
    disarm();
    $("note").value = record ? (sessionStorage.getItem(draftKey(record.item)) ?? record.note ?? "") : "";
    shownAt = performance.now();
    main.scrollTop = 0;
    main.focus();
  }
  $("yours").textContent = `· ${count(progress.yours)} answered`;
  $("progress").textContent = `· ${count(progress.left)} ${adjudicates ? "to adjudicate" : "left"}`;
  $("meter").value = progress.left ? progress.yours / (progress.yours + progress.left) : 1;
  $("record").hidden = !record;
  $("idle").hidden = Boolean(record);
  showLast(last);
  if (record) showRecord(record);
  else showIdle(progress);
}

function lock(isLocked) {
  locked = isLocked;
  for (const control of [...choices, $("note")]) control.disabled = locked || !view.record;
  $("undo").disabled = locked || !view.last;
  if (!locked && document.activeElement === document.body) main.focus();
}

// Talking to the server

const draftKey = (item) => `note ${owner} ${item}`;
const UNSENT = `unsent ${owner} `;

async function postOnce(action, content) {
  const response = await fetch(`api/${action}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(content),
    signal: AbortSignal.timeout(20000),
  });
  return { ...(await response.json()), isShutOut: response.status === 401 };
}

// Every call is safe to repeat, so one that gets no reply is sent until the server is back.
async function post(action, content, kept = "") {
  const warn = () => say("problem", `The server is not answering. ${kept}This page will carry on when it is back.`);
  const warning = setTimeout(warn, PATIENCE);
  for (;;) {
    try {
      const reply = await postOnce(action, content);
      clearTimeout(warning);
      return reply;
    } catch {
      warn();
      await pause(1000);
    }
  }
}

// The browser keeps a change until the server has replied, so that neither a reload nor a closed tab loses it.
async function send(change, key = UNSENT + Date.now()) {
  const { action, content, described, done = "" } = change;
  disarm();
  lock(true);
  say("notice", "");
  localStorage.setItem(key, JSON.stringify(change));
  const reply = await post(action, content, `${described} is not saved yet, but this browser keeps it. `);
  if (reply.isShutOut) return say("problem", `${reply.error} ${described} will be saved when you do.`);
  localStorage.removeItem(key);
  const current = reply.error ? await post("next", { last: content.item }) : reply;
  const isNoteLost = reply.error && content.note && !current.last?.note?.includes(content.note);
  if (!isNoteLost) sessionStorage.removeItem(draftKey(content.item));
  say("problem", (reply.error ?? "") + (isNoteLost ? ` Your note was: “${content.note}”` : ""));
  if (current.error) return;
  show(current);
  say("notice", reply.error ? "" : done);
  lock(false);
}

function answer(grade) {
  const { item, record_id, version } = view.record;
  const content = { item, version, grade, note: $("note").value.trim() };
  send({ action: "answer", content, described: `Your answer ${grade} for ${record_id}` });
}

function undo() {
  const { item, record_id, grade, version } = view.last;
  const done = `Your answer ${grade} for ${record_id} is undone.`;
  send({ action: "undo", content: { item, version }, described: `Undoing ${grade} for ${record_id}`, done });
}

// Work may come to someone who waits, and a dispute may end while its adjudicator reads it.
async function refresh() {
  if (locked || document.hidden || (view.record && !adjudicates)) return;
  const before = view;
  const current = await postOnce("next", { last: view.last?.item }).catch(() => null);
  if (!current || current.error || locked || view !== before) return;
  if (before.record && current.record?.item !== before.record.item) {
    say("notice", `Record ${before.record.record_id} no longer needs your ruling.`);
    deafUntil = performance.now() + TIME_TO_NOTICE;
  }
  show(current);
  lock(false);
}

async function start() {
  const unsent = Object.entries(localStorage).filter(([key]) => key.startsWith(UNSENT)).sort();
  for (const [key, change] of unsent) await send(JSON.parse(change), key);
  if (!unsent.length) {
    const current = await post("next", {});
    say("problem", current.error ?? "");
    if (current.error) return;
    show(current);
    lock(false);
  }
  setInterval(refresh, 2000);
}

// Keys and clicks

const keepDraft = () => sessionStorage.setItem(draftKey(view.record.item), $("note").value);

function act(button) {
  if (button.disabled) disarm();
  else if (button === $("undo")) undo();
  else answer(button.dataset.grade);
}

function disarm() {
  clearTimeout(armed?.timer);
  armed?.button.classList.remove("armed");
  armed = null;
}

function arm(button, typed) {
  disarm();
  // Nobody has read a record that has only just appeared, so this is likelier to be someone who types slowly.
  const wait = performance.now() - shownAt < TIME_TO_NOTICE ? KEY_WAIT_ON_UNREAD_RECORD : KEY_WAIT;
  armed = { button, typed, timer: setTimeout(act, wait, button) };
  button.classList.add("armed");
}

function writeNote(typed) {
  disarm();
  if (!view.record) return;
  const note = $("note");
  note.value = (note.value + (note.value && typed ? " " : "") + typed).slice(0, note.maxLength);
  note.focus();
  keepDraft();
  if (typed) say("notice", "What you type goes into the note. Press Enter, then answer.");
}

function onCharacter(character) {
  const key = character.toLowerCase();
  const button = key === "z" ? $("undo") : choices.find((choice) => choice.dataset.keys.includes(key));
  if (!armed) {
    if (!button) writeNote(key === "/" ? "" : character);
    else arm(button, character);
  } else if (key === armed.typed[0].toLowerCase()) {
    arm(button, armed.typed + character);
  } else if (key === "z") {
    say("notice", view.record ? `${armed.button.dataset.grade} was not saved.` : "");
    disarm();
  } else {
    writeNote(armed.typed + character);
  }
}

document.onkeydown = (event) => {
  const { key, target } = event;
  if (target === $("note")) {
    if (event.isComposing || (key !== "Enter" && key !== "Escape")) return;
    say("notice", "");
    return main.focus();
  }
  // A held key must not grade records that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (locked || performance.now() < deafUntil) return;
  if (armed && key === "Enter") act(armed.button);
  else if (armed && (key === "Escape" || key === "Backspace")) disarm();
  else if (key.length === 1 && (armed || key !== " ")) onCharacter(key);
  else return;
  event.preventDefault();
};

for (const button of [...choices, $("undo")]) {
  button.onclick = (event) => {
    if (event.detail > 1 || performance.now() < deafUntil) return;
    deafUntil = performance.now() + DOUBLE_CLICK;
    act(button);
  };
}
$("note").oninput = keepDraft;
$("note").onfocus = disarm;

start();
