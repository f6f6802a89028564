// The confusion matrix of an evaluation.

import { byId, fill, html } from "../../page/dom.js";
import { count } from "../../page/words.js";
import { isUnknown, NO_FOLDER, rows, run } from "./run.js";
import { labelWords } from "./wording.js";

/** @typedef {import("./run.js").Labelled} Labelled */

// At most this many classes get a row of their own. The others share one.
const MOST_CLASSES = 40;
// If the columns' names have more letters than this in all, the columns are numbered instead.
const MOST_HEAD_LETTERS = 48;
// A table of more columns than this takes the page's whole width.
const MOST_NARROW_COLUMNS = 9;

/** @param {Labelled} labelled */
export function drawConfusion(labelled) {
  const alone = mostMistaken(labelled);
  const isPooled = alone.length < labelled.folders.length;
  const names = alone.map((folder) => labelWords(labelled.folders[folder]));
  if (isPooled) names.push("others");
  names.push(labelWords());

  const places = new Map(alone.map((folder, place) => [folder, place]));
  places.set(NO_FOLDER, names.length - 1);
  const cells = names.map(() => names.map(() => 0));
  for (const row of rows) {
    const truth = places.get(labelled.truth[row]) ?? alone.length;
    const answer = places.get(answerOf(row, labelled)) ?? alone.length;
    cells[truth][answer]++;
  }

  const numbered = names.join("").length > MOST_HEAD_LETTERS ? alone.length : 0;
  const heads = names.map((name, place) => head(place < numbered ? `${place + 1}` : name, name));
  const lines = names.map((name, place) =>
    html(
      "tr",
      {},
      head(place < numbered ? `${place + 1}. ${name}` : name, name),
      ...countCells(cells[place], place, names),
    ),
  );
  fill(byId("confusion"), html("table", {}, html("tr", {}, html("th", {}), ...heads), ...lines));
  byId("confusion").parentElement?.classList.toggle("wide", names.length > MOST_NARROW_COLUMNS);
  fill(
    byId("confused"),
    "A row for each true class, and a column for each answer in the same order.",
    isPooled && ` Only the ${MOST_CLASSES} classes with the most mistakes have a row of their own.`,
  );
}

/**
 * Give the number of the folder that a row is taken for.
 * @param {number} row
 * @param {Labelled} labelled
 */
function answerOf(row, { answers }) {
  return isUnknown(row) ? NO_FOLDER : answers[run.closest[row]];
}

/**
 * Give the numbers of the folders with the most mistakes, in their own order.
 * @param {Labelled} labelled
 */
function mostMistaken(labelled) {
  const mistakes = labelled.folders.map(() => 0);
  for (const [row, truth] of labelled.truth.entries()) {
    if (truth !== NO_FOLDER && truth !== answerOf(row, labelled)) mistakes[truth]++;
  }
  const worstFirst = [...mistakes.keys()].sort((a, b) => mistakes[b] - mistakes[a]);
  return worstFirst.slice(0, MOST_CLASSES).sort((a, b) => a - b);
}

/**
 * @param {string} words
 * @param {string} title
 */
function head(words, title) {
  return html("th", { title }, html("div", {}, words));
}

/**
 * @param {number[]} counts  How often each answer was given, for one true class.
 * @param {number} truth  That class's place among the names.
 * @param {string[]} names
 */
function countCells(counts, truth, names) {
  const total = counts.reduce((sum, number) => sum + number);
  return counts.map((number, answer) => {
    const colour = answer === truth ? "var(--known)" : "var(--unknown)";
    const strength = number === 0 ? 0 : 8 + (55 * number) / total;
    const style = `background: color-mix(in srgb, ${colour} ${strength}%, transparent)`;
    const title = `truly ${names[truth]}, called ${names[answer]}`;
    return html("td", { style, title }, number > 0 && count(number));
  });
}
