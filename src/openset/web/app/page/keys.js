// Passing each key press to the part of the page that it is meant for.

import { byId } from "../../page/dom.js";
import { viewer } from "../../page/viewer.js";
import { dialog } from "./dialogs.js";
import { chooseAll, gridAnswers, takeGridKey } from "./grid.js";
import { largeAnswers, undoAndGoBack } from "./large.js";
import { redo, undo } from "./news.js";
import { store } from "./store.js";

/**
 * Act on a key, and tell whether it was one of the page's own.
 * @param {KeyboardEvent} event
 */
function takeKey(event) {
  const { target } = event;
  const isTyping = target instanceof HTMLInputElement && target.type !== "checkbox";
  if (!store.overview || store.atHome || dialog.open || isTyping || event.altKey) return false;
  if (event.ctrlKey || event.metaKey) return takeShortcut(event);
  if (viewer.open) return largeAnswers.takeKey(event);
  if (byId("desk").hidden) return false;
  return takeGridKey(event) || gridAnswers.takeKey(event);
}

/** @param {KeyboardEvent} event */
function takeShortcut({ key, shiftKey, repeat }) {
  const letter = key.toLowerCase();
  const isRedo = letter === "y" || (letter === "z" && shiftKey);
  if (isRedo || letter === "z") {
    const takeBack = viewer.open ? undoAndGoBack : undo;
    if (!repeat) (isRedo ? redo : takeBack)();
    return true;
  }
  if (letter !== "a" || viewer.open) return false;
  chooseAll();
  return true;
}

export function listenToKeys() {
  window.addEventListener("keydown", (event) => {
    if (takeKey(event)) event.preventDefault();
  });
}
