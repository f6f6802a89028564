// The one dialog, in which the page asks its questions.

import { fill, html, typedById } from "../../page/dom.js";

/** @typedef {import("../../page/dom.js").Child} Child */

/**
 * A button that closes the dialog. It does nothing until the dialog's fields are filled in.
 * @typedef {{words: string, run: () => void, primary?: boolean}} Ending
 */

export const dialog = typedById("dialog", HTMLDialogElement);

/**
 * @param {object} question
 * @param {string} question.title
 * @param {string} [question.words]
 * @param {Child} [question.content]
 * @param {Ending[]} question.endings  The buttons beside Cancel. Enter presses the primary one.
 */
export function showDialog({ title, words, content, endings }) {
  const form = html("form", { onsubmit: (/** @type {Event} */ event) => event.preventDefault() });
  const buttons = endings.map(({ words, run, primary }) => {
    function end() {
      if (!form.reportValidity()) return;
      dialog.close();
      run();
    }
    const attributes = primary ? { class: "primary", type: "submit" } : { type: "button" };
    return html("button", { ...attributes, onclick: firstClick(end) }, words);
  });
  const cancel = html("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  fill(
    form,
    html("h2", {}, title),
    words && html("p", { class: "faint" }, words),
    content,
    html("div", { class: "row ending" }, cancel, ...buttons),
  );
  fill(dialog, form);
  if (!dialog.open) dialog.showModal();
}

/**
 * Make a field for a name, which may not stay empty.
 * @param {string} value
 */
export function nameField(value) {
  return html("input", {
    type: "text",
    value,
    required: "",
    pattern: ".*\\S.*",
    maxlength: 100,
    autocomplete: "off",
    "aria-label": "Name",
  });
}

/**
 * Make a handler that ignores the second click of a double-click, which would land on whatever the
 * first one has brought up.
 * @param {() => unknown} run
 */
export function firstClick(run) {
  return (/** @type {MouseEvent} */ event) => {
    event.preventDefault();
    if (event.detail <= 1) run();
  };
}
