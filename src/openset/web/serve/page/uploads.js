// What the page knows of each file that it was given, and the results that follow from that.

import { UNKNOWN, verdictWords } from "../../page/words.js";

/**
 * What web/serve/rows.py adds to a row for this page. Pictures are JPEGs in Base64, or empty.
 * @typedef {object} View
 * @property {string} picture
 * @property {{name: string, label: string, picture: string}[]} examples  From the closest class.
 * @property {import("../../page/heatmap.js").PackedMap | null} map
 * @property {number} threshold
 * @property {number[][]} outlines
 * @property {number[]} size
 * @property {number} leastP
 * @property {number} classCount
 * @property {boolean} inspecting
 */

/**
 * The server's row for a sample that it could read.
 * @typedef {object} Verdict
 * @property {string} path
 * @property {string | number} label
 * @property {boolean} is_unknown
 * @property {number} novelty
 * @property {number} p_value
 * @property {string | number} closest_class
 * @property {number | null} region_count
 * @property {number | null} largest_area
 * @property {boolean | null} needs_review
 * @property {string | null} reason
 * @property {View} view
 */

/** @typedef {Verdict | {path: string, error: string}} Row */

/**
 * @typedef {object} Upload
 * @property {string} id
 * @property {string} path  Its name, after the folders that it was chosen or dropped with.
 * @property {number} time  When it was given, in milliseconds.
 * @property {number} place  Its position among the files that were given together.
 * @property {File} [file]  The file itself, kept until it has rows. A reload loses it.
 * @property {Row[]} [rows]  One for a picture, and one for each sample of a table.
 * @property {string} [model]  The name of the model that gave the rows.
 * @property {string} [problem]  Why it has no rows, unless it is still waiting for them.
 */

/** @typedef {"flagged" | "unreadable" | "unchecked" | "waiting" | "passed"} Kind */

/**
 * One card of the page.
 * @typedef {object} Result
 * @property {Kind} kind
 * @property {Upload} upload
 * @property {string} path
 * @property {Verdict} [verdict]
 * @property {string} [error]  Why it has no verdict.
 */

/** @type {Kind[]} The kinds of result, with those that need a look first. */
export const KINDS = ["flagged", "unreadable", "unchecked", "waiting", "passed"];

const WITHOUT_VERDICT = {
  unreadable: "could not be read",
  unchecked: "not checked",
  waiting: "waiting",
};

/**
 * @param {Upload} upload
 * @returns {Result[]}
 */
export function resultsOf(upload) {
  const { path, rows, problem } = upload;
  if (!rows) return [{ kind: problem ? "unchecked" : "waiting", upload, path, error: problem }];
  return rows.map((row) =>
    "view" in row
      ? { kind: row.is_unknown ? "flagged" : "passed", upload, path: row.path, verdict: row }
      : { kind: "unreadable", upload, path: row.path, error: row.error },
  );
}

/**
 * @param {Result} a
 * @param {Result} b
 */
export function flaggedFirst(a, b) {
  const byKind = KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind);
  return byKind || (b.verdict?.novelty ?? 0) - (a.verdict?.novelty ?? 0);
}

/**
 * @param {Result} a
 * @param {Result} b
 */
export function newestFirst(a, b) {
  return b.upload.time - a.upload.time;
}

/**
 * Word a result's verdict, or say why it has none.
 * @param {Result} result
 */
export function headline(result) {
  const { verdict } = result;
  if (!verdict) return kindWords(result);
  return verdictWords(verdict.is_unknown ? UNKNOWN : String(verdict.label), verdict.view);
}

/**
 * Word a result's kind, which does not name its class.
 * @param {Result} result
 */
export function kindWords({ kind, verdict }) {
  const inspecting = verdict?.view.inspecting;
  if (kind === "flagged") return inspecting ? "Faulty" : UNKNOWN;
  if (kind === "passed") return inspecting ? "OK" : "known";
  return WITHOUT_VERDICT[kind];
}
