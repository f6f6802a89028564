// One result as a card, and in the large view.

import { byId, html } from "../../page/dom.js";
import { enlargingButton, jpeg, pictureElement } from "../../page/pictures.js";
import { showLarge } from "../../page/viewer.js";
import { count, counted, figuresOf, strangeness } from "../../page/words.js";
import { headline } from "./uploads.js";

/** @typedef {import("./uploads.js").Result} Result */
/** @typedef {import("./uploads.js").Verdict} Verdict */

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * @param {Result} result
 * @param {{open: () => void, retry: () => void}} actions
 */
export function card(result, { open, retry }) {
  const { kind, upload, verdict } = result;
  const lines = verdict ? linesOf(verdict) : [result.error];
  const article = html(
    "article",
    { class: "box answer" },
    html(
      "div",
      { class: "row head" },
      html("span", { class: "verdict" }, headline(result)),
      html("span", { class: "faint" }, originOf(upload)),
    ),
    verdict?.needs_review &&
      html("div", { class: "reason" }, html("b", {}, "Doubtful: have a look")),
    verdict?.reason && html("div", { class: "reason" }, verdict.reason),
    verdict?.view.picture && pictures(verdict, open),
    html("div", { class: "faint" }, html("b", {}, result.path)),
    ...lines.map((line) => line && html("div", { class: "faint sentence" }, line)),
    kind === "unchecked" && upload.file && html("button", { onclick: retry }, "Try again"),
  );
  article.classList.toggle("unknown", kind === "flagged");
  article.classList.toggle("unjudged", !verdict);
  return article;
}

/**
 * Open the large view. It keeps its own list, so answers that come meanwhile do not move it.
 * @param {Result} result
 * @param {Result[]} list  Previous and Next go through the results in it that have pictures.
 */
export function enlarge(result, list) {
  const { verdict } = result;
  if (!verdict) return;
  const pictured = list.filter((each) => each.verdict?.view.picture);
  showLarge({
    picture: pictureOf(verdict),
    verdict: headline(result),
    isUnknown: verdict.is_unknown,
    words: [verdict.reason, ...linesOf(verdict)].filter(Boolean).join(" · "),
    figures: figuresOf(verdict.novelty, verdict.p_value),
    examples: picturedExamples(verdict),
    examplesTitle: "Most like this known one",
    steps: {
      place: pictured.findIndex((each) => each.verdict === verdict),
      total: pictured.length,
      goTo: (place) => enlarge(pictured[place], pictured),
    },
  });
}

/**
 * @param {Verdict} verdict
 * @param {() => void} open
 */
function pictures(verdict, open) {
  const figures = picturedExamples(verdict).map((example) =>
    html(
      "figure",
      {},
      pictureElement(example),
      html("figcaption", { class: "faint clipped" }, `known example: ${example.label}`),
    ),
  );
  const picture = enlargingButton(pictureOf(verdict), open);
  return html("div", { class: "row pictures" }, picture, ...figures);
}

/** @param {Verdict} verdict */
function linesOf(verdict) {
  const { view } = verdict;
  const lines = [];
  if (verdict.is_unknown && view.classCount > 1) {
    const kinds = view.inspecting ? "good parts" : "known classes";
    const nearest = `nearest to ${verdict.closest_class}`;
    lines.push(verdict.reason ? nearest : `like none of the ${kinds}; ${nearest}`);
  }
  if (verdict.region_count && verdict.largest_area) {
    const places = counted(verdict.region_count, "place");
    lines.push(`${places} marked, the largest of ${count(verdict.largest_area)} pixels`);
  }
  lines.push(strangeness(verdict.p_value, view.leastP));
  for (const { name, picture } of view.examples) {
    if (!picture) lines.push(`most like ${name}`);
  }
  return lines;
}

/**
 * Say when a file was given, and which model judged it if that is no longer the server's.
 * @param {import("./uploads.js").Upload} upload
 */
function originOf({ time, model }) {
  const isOfAnother = model && model !== byId("model").textContent;
  return isOfAnother ? `${TIME.format(time)}, by ${model}` : TIME.format(time);
}

/**
 * @param {Verdict} verdict
 * @returns {import("../../page/pictures.js").Picture}
 */
function pictureOf({ path, view }) {
  const { map, threshold, outlines, size } = view;
  return { src: jpeg(view.picture), name: path, map, threshold, outlines, size };
}

/** @param {Verdict} verdict */
function picturedExamples({ view }) {
  return view.examples
    .filter(({ picture }) => picture)
    .map(({ name, label, picture }) => ({ name, label, src: jpeg(picture) }));
}
