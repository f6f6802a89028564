// The list of samples, strangest first, with its search and its filter; and the unreadable files.

import { byId, fill, html, typedById } from "../../page/dom.js";
import { heatKey } from "../../page/heatmap.js";
import { matches, searchable } from "../../page/search.js";
import { count } from "../../page/words.js";
import { card } from "./cards.js";
import { hasPicture, isUnknown, rows, run } from "./run.js";
import { labelWords, terms } from "./wording.js";

const FIRST_SHOWN = 12;
const MORE_SHOWN = 48;
const MOST_ERRORS_SHOWN = 500;
const CUT = "…"; // starts a name that was cut short to save room

/** @type {{name: string, fits: (row: number) => boolean}[]} */
const FILTERS = [
  { name: "All", fits: () => true },
  { name: terms.flagged, fits: isUnknown },
  { name: terms.passed, fits: (row) => !isUnknown(row) },
  ...(run.classes.length > 1 ? run.classes.map(classFilter) : []),
];

const search = typedById("search", HTMLInputElement);
const filter = typedById("filter", HTMLSelectElement);
let shown = FIRST_SHOWN;

/** @type {string[] | undefined} Each row's path as it is searched, made on first use. */
let paths;

export function startSamples() {
  fill(filter, ...FILTERS.map(({ name }) => html("option", {}, name)));
  search.oninput = () => show(FIRST_SHOWN);
  filter.onchange = () => show(FIRST_SHOWN);
  byId("more").onclick = () => show(shown + MORE_SHOWN);

  const pictured = rows.filter(hasPicture);
  if (pictured.length === 0) return;
  const what =
    run.noun === "graph" ? "graph's call matrix (a picture of what calls what)" : run.noun;
  fill(
    byId("pictured"),
    `Each ${what} stands beside the ${terms.usual} examples that are most like it`,
    run.classes.length > 1 && ", from the class that is named",
    ". Click it to enlarge it.",
    pictured.length < rows.length &&
      ` ${count(pictured.length)} have pictures: the strangest, and some chosen at random.`,
    run.inspecting && heatKey(),
  );
}

export function drawSamples() {
  const words = searchable(search.value);
  const { fits } = FILTERS[filter.selectedIndex];
  const found = rows.filter((row) => fits(row) && (!words || isNamed(row, words)));
  const errors = run.errors.filter(({ name }) => matches(pathOf(name), words));
  const unreadable = words ? errors.slice(0, shown) : [];
  fill(
    byId("samples"),
    ...found.slice(0, shown).map((row) => card(row, found)),
    ...unreadable.map(unreadableCard),
  );
  fill(
    byId("matches"),
    `${count(Math.min(shown, found.length))} of ${count(found.length)}`,
    unreadable.length > 0 && `, and ${count(unreadable.length)} that could not be read`,
  );
  byId("more").hidden = shown >= found.length;
  drawErrors(errors, words ? errors.length : run.errorCount);
}

/** @param {number} number  How many cards to show. */
function show(number) {
  shown = number;
  drawSamples();
}

/**
 * @param {string} name
 * @param {number} label  The class's number.
 */
function classFilter(name, label) {
  /** @param {number} row */
  const fits = (row) => !isUnknown(row) && run.closest[row] === label;
  return { name: labelWords(name), fits };
}

/** @param {string} name */
function pathOf(name) {
  return searchable(name.startsWith(CUT) ? name.slice(CUT.length) : run.folder + name);
}

/**
 * @param {number} row
 * @param {string} words
 */
function isNamed(row, words) {
  paths ??= run.names.map(pathOf);
  const isCut = run.names[row].startsWith(CUT);
  return matches(paths[row], words) || (isCut && words.endsWith(paths[row]));
}

/** @param {{name: string, why: string}} error */
function unreadableCard({ name, why }) {
  return html(
    "article",
    { class: "box" },
    html("b", {}, "could not be read"),
    html("div", { class: "faint" }, `${name}: ${why}`),
  );
}

/**
 * @param {{name: string, why: string}[]} errors
 * @param {number} total  How many there are, including those that the report does not list.
 */
function drawErrors(errors, total) {
  const lines = errors
    .slice(0, MOST_ERRORS_SHOWN)
    .map(({ name, why }) => html("tr", {}, html("td", {}, name), html("td", {}, why)));
  byId("errors").hidden = lines.length === 0;
  fill(byId("error-rows"), ...lines);
  fill(byId("more-errors"), total > lines.length && `and ${count(total - lines.length)} more`);
}
