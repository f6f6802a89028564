// The run that the report shows, as web/report/page.py wrote it. Rows are numbered strangest first.

import { embedded } from "../../page/dom.js";
import { isFlagged } from "../../page/scale.js";

/**
 * The pictures of one row, which only some rows have. Each is a JPEG in Base64, or empty.
 * @typedef {object} Detail
 * @property {string} small
 * @property {string} [large]
 * @property {import("../../page/heatmap.js").PackedMap | null} map
 * @property {number[]} near  The closest examples of the row's closest class, as `examples` keys.
 */

/**
 * What an evaluation adds.
 * @typedef {object} Labelled
 * @property {string[]} folders  The names of the known folders.
 * @property {number[]} answers  The number of the folder that each class answers with.
 * @property {number[]} truth  The number of each row's folder, or NO_FOLDER.
 * @property {{falseAlarms: number[], caught: number[]} | null} roc
 * @property {{name: string, value: number}[]} figures
 * @property {{alarms: number[], misses: number[], misnamed: number[]}} mistakes  The worst rows.
 */

/** @typedef {{row: number, word: string}} Member  `word` is its path, quoted for a shell. */
/** @typedef {{x: number, y: number}} Point  Both run from 0 to 1. */

/**
 * @typedef {object} Run
 * @property {string} folder  What all the paths start with.
 * @property {string} noun  The word for one sample, such as "image".
 * @property {boolean} inspecting  Whether the model looks for faults in parts.
 * @property {string[]} classes
 * @property {number} rate  The false-alarm rate at which the report was made.
 * @property {import("../../page/scale.js").Scale} scale
 * @property {string | null} addCommand  The start of the command that teaches the model, if any.
 * @property {boolean} onWindows  Whether that command is for the shells of Windows.
 * @property {string[]} names  This and the next four have one value for each row.
 * @property {number[]} novelty
 * @property {number[]} pValues
 * @property {number[]} closest  The number of the closest class.
 * @property {number[]} confidence  How sure the model is of that class, in percent.
 * @property {Record<number, string | undefined>} reasons  By row.
 * @property {Record<number, Detail | undefined>} details  By row.
 * @property {Record<number, {name: string, label: string, picture: string}>} examples
 * @property {{name: string, why: string}[]} errors
 * @property {number} errorCount  All the unreadable files, including those not in `errors`.
 * @property {Member[][]} groups
 * @property {{samples: (Point & {row: number})[], examples: (Point & {label: number})[]}} map
 * @property {Labelled | null} labelled
 */

/** The truth of a row that is of no known class, and the answer for one that is flagged. */
export const NO_FOLDER = -1;

/** @type {Run} */
export const run = embedded("data");

export const rows = run.names.map((_, row) => row);

/** The false-alarm rate at which the slider stands. */
export const slider = { rate: run.rate };

/** @param {number} row */
export function isUnknown(row) {
  return isFlagged(run.pValues[row], slider.rate, run.scale);
}

/** @param {number} row */
export function hasPicture(row) {
  return Boolean(run.details[row]?.small);
}

/**
 * Give the shares of the known and of the unknown rows that are flagged; NaN where there are none.
 * @param {Labelled} labelled
 */
export function flaggedShares({ truth }) {
  const known = rows.filter((row) => truth[row] !== NO_FOLDER);
  const unknown = rows.filter((row) => truth[row] === NO_FOLDER);
  return {
    falseAlarms: known.filter(isUnknown).length / known.length,
    caught: unknown.filter(isUnknown).length / unknown.length,
  };
}
