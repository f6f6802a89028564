// Taking the results away: sorting the files into folders, and saving a table, a report or the model.

import { byId, download, fill, html, typedById } from "../../page/dom.js";
import { count, counted } from "../../page/words.js";
import { call, complain, send } from "./api.js";
import { dialog, firstClick, showDialog } from "./dialogs.js";
import { labelOf, onChange, own, project, redraw, shownBatch, store, wordsFor } from "./store.js";

const sortButton = typedById("sort", HTMLButtonElement);
const saveButton = typedById("save", HTMLButtonElement);
let isSaving = false;

function drawButtons() {
  const { hasModel, canSortExamples, photos } = project();
  const batch = shownBatch();
  const isReady = hasModel && !store.status?.learning && !store.status?.paused && !store.sending;
  const isSortable = batch ? batch.sortedInto === null && photos.length > 0 : canSortExamples;
  sortButton.disabled = !(isReady && isSortable);
  sortButton.classList.toggle("primary", batch !== undefined);
  saveButton.disabled = !isReady || isSaving;
  fill(saveButton, isSaving ? "Saving…" : "Save…");
}

function askToSort() {
  const { batch, photos, noun } = project();
  const title = shownBatch()?.title;
  const usable = photos.filter((photo) => !(photo.unreadable || photo.missing));
  const rows = [...Map.groupBy(usable, labelOf)].flatMap(([label, members]) =>
    label === undefined ? [] : [{ words: wordsFor(label), size: members.length }],
  );
  const table = rows
    .toSorted((a, b) => b.size - a.size)
    .map(({ words, size }) => html("li", {}, html("b", {}, count(size)), ` ${words}`));
  const root = byId("root").textContent;
  /** @param {boolean} move */
  const sort = (move) => send(own("sort"), { batch, move });
  showDialog({
    title: title ? `Sort “${title}”` : "Sort the examples",
    words: title
      ? `Its ${noun}s go into a new folder in “${root}”, and the batch is finished.`
      : `The ${noun}s of the folders that you taught go into a new folder in “${root}”.`,
    content: html(
      "div",
      {},
      title && html("ul", { class: "tally" }, ...table),
      html("p", { class: "faint" }, "Each verdict gets a folder. Undo brings the files back."),
    ),
    endings: [
      { words: "Move them", run: () => sort(true) },
      { words: "Copy them", run: () => sort(false), primary: true },
    ],
  });
}

function askToSave() {
  const { name, exampleCount, canSortExamples } = project();
  const title = shownBatch()?.title;

  /**
   * @param {string} kind
   * @param {string} file
   * @param {string} heading
   * @param {string} words
   */
  function card(kind, file, heading, words) {
    const onclick = firstClick(() => save(kind, file));
    return html(
      "button",
      { type: "button", class: "box", "data-save": kind, onclick },
      html("b", {}, heading),
      html("span", { class: "faint" }, words),
    );
  }

  const subject = title ? `“${title}”` : "the examples";
  const taught = `All that was learned from ${counted(exampleCount, "example")}`;
  showDialog({
    title: "Save",
    content: html(
      "div",
      { class: "saves" },
      (title !== undefined || canSortExamples) &&
        card(
          "table",
          `${title ?? name}.csv`,
          `A table of ${subject}`,
          "One row for each file, for a spreadsheet.",
        ),
      title &&
        card(
          "report",
          `${title}.html`,
          `A report on ${subject}`,
          "One page with the pictures and the model's own verdicts, to pass on.",
        ),
      card("model", `${name}.openset`, "The model", `${taught}, to use on another computer.`),
    ),
    endings: [],
  });
}

/**
 * @param {string} kind
 * @param {string} file
 */
async function save(kind, file) {
  dialog.close();
  isSaving = true;
  redraw("status");
  try {
    download(file, await (await call(own("save"), { kind, batch: project().batch })).blob());
  } catch (error) {
    complain(error);
  }
  isSaving = false;
  redraw("status");
}

/** Have Sort and Save work. */
export function setUpFinishing() {
  sortButton.onclick = askToSort;
  saveButton.onclick = askToSave;
  onChange("status", drawButtons);
}
