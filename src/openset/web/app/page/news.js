// The line that says what the last step did, with Undo or Redo beside it.

import { html } from "../../page/dom.js";
import { send } from "./api.js";
import { firstClick, showDialog } from "./dialogs.js";
import { own, store } from "./store.js";

/**
 * Take back the last step. If that would move files, the user is asked first.
 * @returns {Promise<boolean>} Whether a step was taken back at once.
 */
export async function undo() {
  if (!store.status?.undoMovesFiles || store.sending > 0) return send(own("undo"));
  showDialog({
    title: "Undo the sort?",
    words: "Moved files go back to where they came from, and copies are removed. Redo sorts again.",
    endings: [{ words: "Undo the sort", run: () => send(own("undo")), primary: true }],
  });
  return false;
}

export function redo() {
  return send(own("redo"));
}

export class NewsLine {
  #text = html("span", { class: "words" });
  #button = html("button", {});
  element = html("div", { class: "row news", role: "status" }, this.#text, this.#button);

  /** @param {() => unknown} takeBack  Is called when the line's Undo button is pressed. */
  constructor(takeBack) {
    this.#button.onclick = firstClick(() =>
      store.status?.news.offer === "redo" ? redo() : takeBack(),
    );
  }

  /** @param {string} [trouble]  An error, which is shown in place of the news. */
  draw(trouble = "") {
    const { text = "", offer = null } = store.status?.news ?? {};
    const words = trouble || text;
    if (this.#text.textContent !== words) this.#text.textContent = words;
    this.#text.title = words;
    this.element.classList.toggle("wrong", trouble !== "");
    this.#button.hidden = offer === null || trouble !== "";
    this.#button.textContent = offer === "redo" ? "Redo" : "Undo";
  }
}
