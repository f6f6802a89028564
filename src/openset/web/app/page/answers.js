// The answers that a user can give, for the grid and the large view alike.

import { fill, html } from "../../page/dom.js";
import { UNKNOWN } from "../../page/words.js";
import { act } from "./api.js";
import { firstClick, nameField, showDialog } from "./dialogs.js";
import { project } from "./store.js";

/** @typedef {import("./types.js").Kind} Kind */

/**
 * An action for the server, still without the photos that it is about.
 * @typedef {{do: "answer", label: string, faulty: boolean} | {do: "leaveOut"}} Answer
 */

/**
 * What a row of answers is about.
 * @typedef {object} Subject
 * @property {() => string[]} photos  The ids of the photos to answer. It may be empty.
 * @property {(photos: string[]) => void} answered  Is called when an answer has been sent.
 */

/** @typedef {{key: string | null, words: string, faulty?: boolean, run: () => void}} Option */

// At most this many kinds and named faults get a button. The others are chosen by typing a name.
const MOST_BUTTONS = 12;

/** The row of answer buttons. It is redrawn only if it changes, so no button moves during a tap. */
export class AnswerRow {
  element = html("div", { class: "row answers" });
  #subject;
  #drawnFor = "";

  /** @param {Subject} subject */
  constructor(subject) {
    this.#subject = subject;
  }

  draw() {
    const options = this.#options();
    const signature = JSON.stringify([project().kinds, options]);
    if (signature !== this.#drawnFor) fill(this.element, ...options.map(optionButton));
    this.#drawnFor = signature;
    const isWaiting = this.#subject.photos().length === 0;
    for (const button of this.element.querySelectorAll("button")) button.disabled = isWaiting;
  }

  /**
   * Answer by a key, and tell whether the key belongs to a button. A held key answers only once.
   * @param {KeyboardEvent} event
   */
  takeKey({ key, repeat }) {
    const name = key === "Delete" || key === "Backspace" ? "Del" : key.toUpperCase();
    const option = this.#options().find((each) => each.key === name);
    if (option && !repeat) option.run();
    return option !== undefined;
  }

  /** @returns {Option[]} */
  #options() {
    const { kinds, inspecting } = project();
    const named = kinds.filter((kind) => kind.answerable && kind.label !== UNKNOWN);
    const hasMore = named.length > MOST_BUTTONS;
    const newName = inspecting ? "Name a fault…" : "New kind…";
    return [
      {
        key: "U",
        words: inspecting ? "Faulty" : "None of these",
        faulty: true,
        run: () => this.#give({ do: "answer", label: UNKNOWN, faulty: true }),
      },
      ...named.slice(0, MOST_BUTTONS).map(({ key, words, label, faulty }) => ({
        key,
        words,
        faulty,
        run: () => this.#give({ do: "answer", label, faulty }),
      })),
      { key: "N", words: hasMore ? "Another…" : newName, run: () => this.#askForName() },
      { key: "Del", words: "Leave out", run: () => this.#give({ do: "leaveOut" }) },
    ];
  }

  /**
   * @param {Answer} answer
   * @param {string[]} [photos]
   */
  #give(answer, photos = this.#subject.photos()) {
    if (photos.length === 0) return;
    act({ ...answer, photos });
    this.#subject.answered(photos);
  }

  #askForName() {
    const photos = this.#subject.photos(); // now, since the screen may change behind the dialog
    if (photos.length === 0) return;
    askForName({
      title: "What is it?",
      words: "Type a new name, or one that is already in use.",
      use: (label, faulty) => this.#give({ do: "answer", label, faulty }, photos),
    });
  }
}

/**
 * Ask for a name, and for whether it is a fault's. Where it could be either, nothing is assumed.
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.words
 * @param {Kind} [question.kind]  The kind or fault that is being renamed, if any.
 * @param {(name: string, faulty: boolean) => void} question.use
 */
export function askForName({ title, words, kind, use }) {
  const { kinds, asksFaulty, inspecting } = project();
  const input = nameField(kind?.label ?? "");
  input.setAttribute("list", "names");
  const named = kinds.filter((each) => each.answerable && each.label !== UNKNOWN);
  const names = named.map(({ label }) => html("option", { value: label }));

  const radio = { type: "radio", name: "side", required: "" };
  const good = html("input", radio);
  const faulty = html("input", radio);
  good.checked = kind ? !kind.faulty : !asksFaulty;
  faulty.checked = kind?.faulty ?? false;
  input.oninput = () => {
    const typed = input.value.trim().toLowerCase();
    const known = named.find((each) => each.label.toLowerCase() === typed);
    if (known) (known.faulty ? faulty : good).checked = true;
  };
  const sides = html(
    "div",
    { class: "row choices", role: "radiogroup", "aria-label": "Good or faulty?" },
    html("label", {}, good, inspecting ? "Good: such parts pass" : "A kind to accept"),
    html("label", {}, faulty, inspecting ? "Faulty: such parts are flagged" : "A fault to flag"),
  );
  showDialog({
    title,
    words,
    content: html("div", {}, input, html("datalist", { id: "names" }, ...names), sides),
    endings: [{ words: "Done", run: () => use(input.value.trim(), faulty.checked), primary: true }],
  });
  input.select();
}

/** @param {Option} option */
function optionButton({ key, words, faulty, run }) {
  const attributes = { class: faulty ? "clipped faulty" : "clipped", title: words };
  return html(
    "button",
    { ...attributes, onclick: firstClick(run) },
    key && html("kbd", {}, key),
    words,
  );
}
