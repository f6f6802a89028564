// What surrounds the screens: which one is shown, the progress, the messages, and Undo and Redo.

import { byId, fill, html, typedById } from "../../page/dom.js";
import { count, counted } from "../../page/words.js";
import { act, refresh, send } from "./api.js";
import { NewsLine, redo, undo } from "./news.js";
import { EXAMPLES, onChange, own, project, redraw, store } from "./store.js";

/** @typedef {import("./types.js").Status} Status */

/**
 * @typedef {object} Message
 * @property {string} id  Once the user has closed a message, none with its id is shown again.
 * @property {string} words
 * @property {boolean} [isWrong]  Whether it is shown as an error.
 * @property {boolean} [stays]  Whether it cannot be dismissed.
 * @property {{words: string, run: () => unknown}} [offer]  A button that does something about it.
 */

const news = new NewsLine(undo);
byId("news").append(news.element);
/** @type {Set<string>} */
const dismissed = new Set();
let drawnMessages = "";

function drawFrame() {
  const { status } = store;
  if (!status) return;
  const { started, hasModel, name } = project();
  const isWaiting = status.busy && !hasModel && !store.atHome;
  const isAtDesk = started && !store.atHome && !isWaiting;
  byId("home").hidden = isWaiting || isAtDesk;
  byId("waiting").hidden = !isWaiting;
  byId("desk").hidden = !isAtDesk;
  byId("desk-tools").hidden = !isAtDesk;
  byId("go-home").hidden = !started;
  byId("root").hidden = started;
  fill(byId("project-name"), name);
  byId("working").hidden = !status.busy || isWaiting;
  drawProgress(status);

  const isElsewhere = store.atHome && started;
  drawStep(typedById("undo", HTMLButtonElement), "Undo", isElsewhere ? null : status.undo);
  drawStep(typedById("redo", HTMLButtonElement), "Redo", isElsewhere ? null : status.redo);
  news.draw();
  drawMessages(messagesNow(status));
  document.body.dataset.busy = String(status.busy || store.sending > 0);
}

/** @param {Status} status */
function drawProgress({ task }) {
  const words = task?.words ?? "Working";
  const counting = task?.total ? `${words}: ${count(task.done)} of ${count(task.total)}` : null;
  for (const each of document.querySelectorAll(".doing")) fill(each, counting ?? `${words}…`);
  for (const bar of document.querySelectorAll("progress")) {
    if (task?.total) bar.value = task.done / task.total;
    else bar.removeAttribute("value");
  }
}

/**
 * @param {HTMLButtonElement} button
 * @param {string} verb
 * @param {string | null} step
 */
function drawStep(button, verb, step) {
  button.disabled = step === null;
  button.title = step === null ? "" : `${verb}: ${step}`;
}

/**
 * @param {Status} status
 * @returns {Message[]}
 */
function messagesNow({ error, paused, news }) {
  if (store.hasStopped) {
    const words = "The app has stopped. Your work is saved: start it again to go on.";
    return [{ id: "stopped", words, isWrong: true, stays: true }];
  }
  const { looksLikeParts, missingExamples, project: id } = project();
  /** @type {Message[]} */
  const messages = news.notes.map((words) => ({ id: `${id} ${news.serial} ${words}`, words }));
  if (store.trouble) messages.push({ id: "trouble", words: store.trouble, isWrong: true });
  if (paused) {
    messages.push({
      id: "paused",
      words: error ?? "Learning was cancelled. Your answers are kept, but the verdicts may be old.",
      isWrong: error !== null,
      stays: true,
      offer: { words: error ? "Try again" : "Go on learning", run: () => send(own("resume")) },
    });
  } else if (error) {
    messages.push({ id: "error", words: error, isWrong: true });
  }
  if (missingExamples > 0 && !store.atHome) {
    const some = counted(missingExamples, "example");
    messages.push({
      id: `${id} missing`,
      words: `${some} could not be found, and so could not be learned.`,
      isWrong: true,
      offer: { words: "Show", run: showMissingExamples },
    });
  }
  if (looksLikeParts && !store.atHome) {
    messages.push({
      id: `${id} parts`,
      words: "These photos are nearly alike. If they show parts, the app can look more closely.",
      offer: { words: "Look for small defects", run: () => act({ do: "method", method: "patch" }) },
    });
  }
  return messages.filter((message) => !dismissed.has(message.id));
}

function showMissingExamples() {
  store.batch = EXAMPLES;
  store.list = "missing";
  refresh().then(() => redraw("photos"));
}

/** @param {Message[]} messages */
function drawMessages(messages) {
  const signature = JSON.stringify(messages);
  if (signature === drawnMessages) return;
  drawnMessages = signature;
  const rows = messages.map(({ id, words, isWrong, stays, offer }) =>
    html(
      "p",
      { class: isWrong ? "row wrong" : "row" },
      html("span", { class: "grow" }, words),
      offer && html("button", { class: "primary", onclick: offer.run }, offer.words),
      !stays && html("button", { onclick: () => dismiss(id) }, "Close"),
    ),
  );
  fill(byId("messages"), ...rows);
}

/** @param {string} id */
function dismiss(id) {
  if (id === "trouble") store.trouble = "";
  else if (id === "error") send(own("resume"));
  else dismissed.add(id);
  redraw("status");
}

/** Have the frame drawn, and its buttons work. */
export function setUpFrame() {
  for (const button of document.querySelectorAll(".cancel")) {
    button.addEventListener("click", () => send(own("cancel")));
  }
  byId("undo").onclick = undo;
  byId("redo").onclick = redo;
  onChange("status", drawFrame);
}
