// What the audit found, and the words for each kind of issue.

import { embedded } from "../../page/dom.js";

/** @typedef {"outlier" | "label" | "duplicate" | "leak" | "quality" | "unreadable"} Issue */

/**
 * A row of the audit's table.
 * @typedef {object} Row
 * @property {string} path
 * @property {string | null} label
 * @property {Issue} issue
 * @property {number} score
 * @property {string} related
 * @property {string | null} size
 * @property {string | null} related_size
 * @property {string | null} sha256
 */

/** @typedef {{row: Row, beside: string | null}} Finding  `beside` is the sample to compare with. */

/**
 * @typedef {object} Audit
 * @property {Finding[]} findings
 * @property {Partial<Record<Issue, number>>} counts  All the findings, even those not listed.
 * @property {Partial<Record<Issue, string>>} notChecked  Why a check did not run.
 * @property {Record<string, string | null>} pictures  Null where the page had no room for one.
 * @property {string[]} columns
 * @property {number} total
 * @property {string} noun
 * @property {string} fileName
 * @property {string} command
 * @property {boolean} canApply  Whether the samples are files in folders.
 */

/** @type {Audit} */
export const audit = embedded("data");

/**
 * @typedef {object} Wording
 * @property {string} title
 * @property {string} about
 * @property {(row: Row) => string} verdict
 * @property {(row: Row) => string} accept  What accepting a finding does.
 * @property {(row: Row) => string} [beside]  The caption of the second picture.
 */

const moveAside = () => "move aside";

/** @type {Record<Issue, Wording>} */
export const WORDING = {
  outlier: {
    title: "Out of place",
    about: "These are unlike all the others. Each stands beside the one that it is most like.",
    verdict: () => "Out of place",
    accept: moveAside,
    beside: () => "Most like it",
  },
  label: {
    title: "Probably in the wrong class",
    about: "These look more like another class than their own.",
    verdict: (row) => `Looks like ${row.related}`,
    accept: (row) => `refile as ${row.related}`,
    beside: (row) => `Filed as ${row.related}`,
  },
  duplicate: {
    title: "Copies",
    about:
      "These repeat another file, exactly or nearly. Of the copies that are in the right class, " +
      "the one with the most pixels stays.",
    verdict: () => "Copy",
    accept: moveAside,
    beside: () => "This one stays",
  },
  leak: {
    title: "Leaks",
    about:
      "These repeat a file in an earlier part of the data set, such as train. A model would be " +
      "tested on what it has already seen, and so look better than it is.",
    verdict: () => "Also in another part",
    accept: moveAside,
    beside: () => "This one stays",
  },
  quality: {
    title: "Poor pictures",
    about: "These are blank, or far darker, paler or more blurred than is usual here.",
    verdict: (row) => row.related,
    accept: moveAside,
  },
  unreadable: {
    title: "Could not be read",
    about: "No other check could look at these.",
    verdict: (row) => row.related,
    accept: moveAside,
  },
};
