// All that the page shows follows from the one object here. Whoever changes it calls `redraw`.

import { UNKNOWN } from "../../page/words.js";

/** @typedef {import("./types.js").Overview} Overview */
/** @typedef {import("./types.js").Photo} Photo */

export const EXAMPLES = 0; // stands for the examples, wherever a batch's number may stand

/**
 * @typedef {object} Store
 * @property {import("./types.js").Status | null} status
 * @property {Overview | null} overview
 * @property {Map<string, Photo>} photos  The overview's photos, by id.
 * @property {number | null} batch  The batch to show, or null for the server to choose.
 * @property {string} list  The key of the list to show.
 * @property {number | null} draggedStep  Where the slider was dragged, until the server knows.
 * @property {boolean} atHome  Whether the user has asked for the list of projects.
 * @property {number} sending  How many of the user's requests are on their way.
 * @property {string} trouble  Why the last request was refused, or "".
 * @property {boolean} hasStopped  Whether the server is out of reach.
 */

/** @type {Store} */
export const store = {
  status: null,
  overview: null,
  photos: new Map(),
  batch: null,
  list: "",
  draggedStep: null,
  atHome: false,
  sending: 0,
  trouble: "",
  hasStopped: false,
};

/**
 * What must be drawn again. "photos" is slow to draw, and includes "status".
 * @typedef {"status" | "photos"} Change
 */

/** @type {{change: Change, draw: () => void}[]} */
const drawers = [];

/**
 * Have `draw` called by each `redraw` that includes this change.
 * @param {Change} change
 * @param {() => void} draw
 */
export function onChange(change, draw) {
  drawers.push({ change, draw });
}

/** @param {Change} change */
export function redraw(change) {
  if (!store.overview) return;
  for (const drawer of drawers) {
    if (change === "photos" || drawer.change === "status") drawer.draw();
  }
}

/** Give the overview. Nothing is drawn before there is one. */
export function project() {
  if (!store.overview) throw new Error("The page has no project yet.");
  return store.overview;
}

/** Give the batch that is shown, or undefined while the examples are shown. */
export function shownBatch() {
  const { batches, batch } = project();
  return batches.find((each) => each.number === batch);
}

export function sliderStep() {
  return store.draggedStep ?? project().slider?.step ?? 0;
}

/** @param {Photo} photo */
export function isFlagged(photo) {
  return photo.flaggedFrom !== undefined && photo.flaggedFrom <= sliderStep();
}

/**
 * Give the user's label for a photo, or else the model's, if it has one.
 * @param {Photo} photo
 */
export function labelOf(photo) {
  if (photo.leftOut) return undefined;
  return photo.answer ?? photo.settled ?? (isFlagged(photo) ? UNKNOWN : photo.closest);
}

/** @param {string | undefined} label */
export function kindOf(label) {
  return project().kinds.find((kind) => kind.label === label);
}

/** @param {string} label */
export function wordsFor(label) {
  return kindOf(label)?.words ?? label;
}

/** @param {Photo} photo */
export function isFaulty(photo) {
  return kindOf(labelOf(photo))?.faulty ?? false;
}

/**
 * Word a photo's verdict, or say why it has none.
 * @param {Photo} photo
 */
export function verdictOf(photo) {
  if (photo.leftOut) return "Left out";
  if (photo.unreadable) return "Cannot be read";
  const label = labelOf(photo);
  if (photo.missing) return label === undefined ? "Missing" : `Missing: ${wordsFor(label)}`;
  if (label !== undefined) return wordsFor(label);
  return shownBatch()?.finished ? "Not checked" : "…";
}

/**
 * Give the address of something that belongs to the open project.
 * @param {string} route
 */
export function own(route) {
  return `projects/${project().project}/${route}`;
}
