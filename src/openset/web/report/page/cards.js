// One row as a card, and in the large view.

import { html } from "../../page/dom.js";
import { enlargingButton, jpeg, pictureElement } from "../../page/pictures.js";
import { thresholdAt } from "../../page/scale.js";
import { showLarge } from "../../page/viewer.js";
import { figuresOf, strangeness } from "../../page/words.js";
import { hasPicture, isUnknown, run, slider } from "./run.js";
import { labelWords } from "./wording.js";

/**
 * @param {number} row
 * @param {number[]} list  The rows that the large view steps through. This row is among them.
 */
export function card(row, list) {
  const { verdict, reason, howStrange, figures, notes } = wordsOf(row);
  return html(
    "article",
    { class: isUnknown(row) ? "box card unknown" : "box card" },
    html(
      "div",
      { class: "row head" },
      html("span", { class: "verdict" }, verdict),
      html("span", { class: "faint", title: figures }, howStrange),
    ),
    reason && html("div", { class: "reason" }, reason),
    hasPicture(row) && pictures(row, () => enlarge(row, list)),
    html("div", { class: "faint" }, html("b", {}, run.names[row])),
    html("div", { class: "faint" }, notes),
  );
}

/**
 * Open the large view.
 * @param {number} row  A row that has a picture.
 * @param {number[]} list  Previous and Next go through those of these rows that have pictures.
 */
export function enlarge(row, list) {
  const pictured = list.filter(hasPicture);
  const { verdict, reason, howStrange, figures, notes } = wordsOf(row);
  showLarge({
    picture: pictureOf(row, "large"),
    verdict,
    isUnknown: isUnknown(row),
    words: [reason, howStrange, notes].filter(Boolean).join(" · "),
    figures,
    examples: picturedExamples(row),
    steps: {
      place: pictured.indexOf(row),
      total: pictured.length,
      goTo: (place) => enlarge(pictured[place], pictured),
    },
  });
}

/**
 * @param {number} row
 * @param {"small" | "large"} size
 * @returns {import("../../page/pictures.js").Picture}
 */
export function pictureOf(row, size) {
  const detail = run.details[row];
  return {
    src: jpeg(detail?.[size] ?? detail?.small ?? ""),
    name: run.names[row],
    map: detail?.map,
    threshold: thresholdAt(slider.rate, run.scale, run.closest[row]),
  };
}

/** @param {number} row */
function wordsOf(row) {
  const closest = run.classes[run.closest[row]];
  const notes = [];
  if (run.classes.length > 1) {
    notes.push(
      isUnknown(row) ? `nearest to ${closest}` : `${run.confidence[row]}% sure of the class`,
    );
  }
  const [example] = examplesOf(row);
  if (example && !example.picture) notes.push(`most like ${example.name}`);
  if (run.labelled) {
    notes.push(`truly ${labelWords(run.labelled.folders[run.labelled.truth[row]])}`);
  }
  return {
    verdict: isUnknown(row) ? labelWords() : labelWords(closest),
    reason: isUnknown(row) && run.reasons[row],
    howStrange: strangeness(run.pValues[row], run.scale.leastP),
    figures: figuresOf(run.novelty[row], run.pValues[row]),
    notes: notes.join(" · "),
  };
}

/**
 * Show a row's picture beside its examples. A picture with a heatmap is also shown without it.
 * @param {number} row
 * @param {() => void} open
 */
function pictures(row, open) {
  const picture = pictureOf(row, "small");
  const examples = picturedExamples(row).slice(0, picture.map ? 1 : undefined);
  const figures = examples.map((example) =>
    html(
      "figure",
      {},
      pictureElement(example),
      html("figcaption", { class: "faint clipped" }, example.label),
    ),
  );
  return html(
    "div",
    { class: "row pictures" },
    picture.map && enlargingButton({ ...picture, map: null }, open),
    enlargingButton(picture, open),
    ...figures,
  );
}

/** @param {number} row */
function examplesOf(row) {
  return (run.details[row]?.near ?? []).map((number) => run.examples[number]);
}

/** @param {number} row */
function picturedExamples(row) {
  return examplesOf(row)
    .filter(({ picture }) => picture)
    .map(({ name, label, picture }) => ({ name, label, src: jpeg(picture) }));
}
