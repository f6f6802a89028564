// The list of results, with its totals and its order.

import { byId, fill, typedById } from "../../page/dom.js";
import { count } from "../../page/words.js";
import { card, enlarge } from "./cards.js";
import { flaggedFirst, headline, KINDS, kindWords, newestFirst, resultsOf } from "./uploads.js";

/** @typedef {import("./uploads.js").Result} Result */
/** @typedef {import("./uploads.js").Upload} Upload */

const CARDS_AT_ONCE = 60;

const order = typedById("order", HTMLSelectElement);
let shown = CARDS_AT_ONCE;

/** @type {Result[]} In the order that is shown. */
let results = [];

/** @type {Map<unknown, HTMLElement>} Cards are kept by verdict, so each heatmap is painted once. */
let cards = new Map();

/**
 * @param {Upload[]} uploads
 * @param {(uploads: Upload[]) => void} retry
 */
export function drawList(uploads, retry) {
  results = uploads.flatMap(resultsOf).sort(order.value === "newest" ? newestFirst : flaggedFirst);
  const earlier = cards;
  cards = new Map();
  for (const result of results.slice(0, shown)) {
    const actions = { open: () => enlarge(result, results), retry: () => retry([result.upload]) };
    const key = result.verdict ?? result;
    cards.set(key, earlier.get(key) ?? card(result, actions));
  }
  place([...cards.values()]);

  const unchecked = uploads.filter(({ problem, file }) => problem && file);
  byId("retry").hidden = unchecked.length === 0;
  byId("retry").onclick = () => retry(unchecked);
  byId("more").hidden = results.length <= shown;
  byId("more").onclick = () => {
    shown += CARDS_AT_ONCE;
    drawList(uploads, retry);
  };
  order.onchange = () => drawList(uploads, retry);
  byId("summary").hidden = uploads.length === 0;
  fill(byId("total"), totals());
  fill(byId("latest"), latestWords(uploads));
}

/**
 * Show these cards. Those that stay are left in the page, so that a tap on one is not lost.
 * @param {HTMLElement[]} wanted
 */
function place(wanted) {
  const list = byId("answers");
  const staying = new Set(/** @type {Element[]} */ (wanted));
  for (const element of [...list.children]) {
    if (!staying.has(element)) element.remove();
  }
  for (const [at, element] of wanted.entries()) {
    if (list.children[at] !== element) list.insertBefore(element, list.children[at] ?? null);
  }
}

function totals() {
  const parts = KINDS.flatMap((kind) => {
    const some = results.filter((result) => result.kind === kind);
    return some.length > 0 ? [`${count(some.length)} ${kindWords(some[0])}`] : [];
  });
  return `${count(results.length)} in all: ${parts.join(", ")}`;
}

/**
 * Give the result of a file that was just given alone, since it may lie far down the list.
 * @param {Upload[]} uploads
 */
function latestWords(uploads) {
  const latest = uploads.at(-1);
  if (uploads.length < 2 || latest?.place !== 0) return "";
  const [result, ...others] = resultsOf(latest);
  return result && others.length === 0 ? `Latest: ${result.path}, ${headline(result)}` : "";
}
