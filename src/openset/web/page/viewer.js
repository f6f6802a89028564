// The large view of one picture, beside its verdict and the known examples that are most like it.

import { fill, html, typedById } from "./dom.js";
import { heatKey } from "./heatmap.js";
import { pictureElement } from "./pictures.js";
import { count } from "./words.js";

/** @typedef {import("./pictures.js").Picture} Picture */

/**
 * The picture's place in a list that can be stepped through, by buttons or by the arrow keys.
 * @typedef {{place: number, total: number, goTo: (place: number) => void}} Steps
 */

/**
 * @typedef {object} View
 * @property {Picture} picture
 * @property {string} verdict
 * @property {boolean} isUnknown
 * @property {string} [words]  A sentence that explains the verdict.
 * @property {string} [figures]  The novelty and the p-value, shown when the user unfolds them.
 * @property {(Picture & {label: string})[]} [examples]
 * @property {string} [examplesTitle]
 * @property {Steps} [steps]
 * @property {Node} [controls]  Whatever else the page offers for this picture.
 */

export const viewer = typedById("viewer", HTMLDialogElement);
viewer.tabIndex = -1;
viewer.addEventListener("click", ({ target }) => {
  if (target === viewer) viewer.close(); // the backdrop was clicked
});

/**
 * Open the large view, or show another picture in it.
 * @param {View} view
 */
export function showLarge(view) {
  const { picture, examples = [], steps } = view;
  const stage = zoomable(picture);
  const marks = html("input", {
    type: "checkbox",
    checked: "",
    onchange: () => stage.classList.toggle("bare"),
  });
  const beside = html(
    "div",
    { class: "beside" },
    html(
      "div",
      { class: "row head" },
      html("span", { class: "verdict" }, view.verdict),
      html("button", { onclick: () => viewer.close() }, "Close"),
    ),
    steps && stepButtons(steps), // above the text, so that its length does not move the buttons
    html("p", { class: "faint" }, picture.name),
    view.words && html("p", { class: "sentence" }, view.words),
    picture.map && html("p", {}, html("label", {}, marks, " Mark where it differs"), heatKey()),
    view.controls,
    examples.length > 0 && html("h3", {}, view.examplesTitle ?? "Most like these known ones"),
    html("div", { class: "examples" }, ...examples.map(exampleFigure)),
    view.figures &&
      html("details", { class: "faint" }, html("summary", {}, "Figures"), view.figures),
  );
  viewer.className = view.isUnknown ? "unknown" : "";
  viewer.onkeydown = (event) => steps && stepByKey(event, steps);
  fill(viewer, stage, beside);
  if (!viewer.open) viewer.showModal();
  viewer.focus();
}

/**
 * Make the large picture. A click on it zooms in on that spot.
 * @param {Picture} picture
 */
function zoomable(picture) {
  const stage = pictureElement(picture, "stage");
  stage.onclick = ({ offsetX, offsetY }) => {
    const isZoomed = stage.classList.toggle("zoomed");
    if (isZoomed) stage.style.setProperty("--at", `${offsetX}px ${offsetY}px`);
  };
  return stage;
}

/** @param {Steps} steps */
function stepButtons({ place, total, goTo }) {
  const previous = html("button", { onclick: () => goTo(place - 1) }, "← Previous");
  const next = html("button", { onclick: () => goTo(place + 1) }, "Next →");
  previous.disabled = place === 0;
  next.disabled = place >= total - 1;
  const where = html("span", { class: "faint" }, `${count(place + 1)} of ${count(total)}`);
  return html("p", { class: "row head" }, previous, where, next);
}

/**
 * @param {KeyboardEvent} event
 * @param {Steps} steps
 */
function stepByKey(event, { place, total, goTo }) {
  if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
  event.preventDefault();
  const wanted = place + (event.key === "ArrowLeft" ? -1 : 1);
  if (wanted >= 0 && wanted < total) goTo(wanted);
}

/** @param {Picture & {label: string}} example */
function exampleFigure(example) {
  const caption = html("figcaption", { class: "faint clipped" }, example.label);
  return html("figure", {}, pictureElement(example), caption);
}
