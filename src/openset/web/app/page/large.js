// The large view. It steps through the list as it was when the view opened, whatever the model has
// learned since, and an answer is always about the photo that has been on screen.

import { fill, html } from "../../page/dom.js";
import { pictureElement } from "../../page/pictures.js";
import { showLarge, viewer } from "../../page/viewer.js";
import { figuresOf, strangeness } from "../../page/words.js";
import { AnswerRow } from "./answers.js";
import { ask } from "./api.js";
import { NewsLine, undo } from "./news.js";
import { isFaulty, onChange, own, project, store, verdictOf, wordsFor } from "./store.js";

/** @typedef {import("./types.js").Photo} Photo */
/** @typedef {import("./types.js").Detail} Detail */

// A photo can be answered once it has been on screen this long, which outlasts a double tap.
const SEEING_MS = 400;

/** @type {string[]} */
let list = [];
/** @type {{id: string, place: number, isSeen: boolean} | null} Null while a photo is loading. */
let shown = null;
let visits = 0; // counts the moves, so that a late reply about an earlier photo is dropped
/** @type {number[]} */
let answeredPlaces = [];

export const largeAnswers = new AnswerRow({
  photos: () => (shown?.isSeen ? [shown.id] : []),
  answered() {
    if (!shown) return;
    answeredPlaces.push(shown.place);
    goTo(Math.min(shown.place + 1, list.length - 1));
  },
});
const news = new NewsLine(undoAndGoBack);
const footer = html("div", { class: "footer" }, news.element, largeAnswers.element);

/**
 * @param {Photo[]} photos
 * @param {number} place
 */
export function enlarge(photos, place) {
  list = photos.map((photo) => photo.id);
  answeredPlaces = [];
  goTo(place, true);
}

/** Take back the last step, and show the photo that it was about. */
export async function undoAndGoBack() {
  if (!(await undo())) return;
  const place = answeredPlaces.pop();
  if (place !== undefined && viewer.open) goTo(place);
}

/**
 * @param {number} place
 * @param {boolean} [isOpening]
 */
async function goTo(place, isOpening = false) {
  const visit = ++visits;
  const id = list[place];
  shown = null;
  largeAnswers.draw();
  const detail = await detailOf(id);
  if (visit !== visits || !(isOpening || viewer.open)) return;
  const photo = store.photos.get(id);
  if (!photo) {
    viewer.close();
    return;
  }

  showLarge({
    picture: pictureOf(photo, detail),
    verdict: verdictOf(photo),
    isUnknown: isFaulty(photo),
    words: sentenceOn(photo),
    figures: figuresOn(photo),
    examples: examplesOf(detail),
    steps: { place, total: list.length, goTo },
  });
  viewer.append(footer);
  viewer.dataset.photo = id;
  const current = { id, place, isSeen: false };
  shown = current;
  drawFooter();

  // A picture that cannot be drawn counts as seen too, so that it can be left out.
  const image = viewer.querySelector("img");
  await image?.decode().catch(() => null);
  setTimeout(() => {
    current.isSeen = true;
    largeAnswers.draw();
  }, SEEING_MS);
}

/** Bring the verdict and the marks up to date in place, so that a zoom stays as it is. */
async function followTheModel() {
  const current = shown;
  if (!viewer.open || !current) return;
  const photo = store.photos.get(current.id);
  if (!photo) {
    viewer.close();
    return;
  }
  viewer.className = isFaulty(photo) ? "unknown" : "";
  fill(partOf(".verdict"), verdictOf(photo));
  fill(partOf(".sentence"), sentenceOn(photo));
  viewer.querySelector("details")?.lastChild?.replaceWith(figuresOn(photo));

  const detail = await detailOf(current.id);
  if (shown !== current || store.photos.get(current.id) !== photo) return;
  const stage = partOf(".stage");
  const fresh = pictureElement(pictureOf(photo, detail), "stage");
  for (const mark of stage.querySelectorAll(".mark")) mark.remove();
  stage.append(...fresh.querySelectorAll(".mark"));
  const figures = examplesOf(detail).map((example) => {
    const caption = html("figcaption", { class: "faint clipped" }, example.label);
    return html("figure", {}, pictureElement(example), caption);
  });
  fill(partOf(".examples"), ...figures);
}

function drawFooter() {
  news.draw(store.trouble || (store.status?.error ?? ""));
  largeAnswers.draw();
}

/**
 * @param {string} id
 * @returns {Promise<Detail>}
 */
async function detailOf(id) {
  return (await ask(own(`detail/${id}`))) ?? { near: [] };
}

/**
 * @param {Photo} photo
 * @param {Detail} detail
 */
function pictureOf({ id, name }, { map, threshold, outlines, size }) {
  return { src: own(`large/${id}`), name, map, threshold, outlines, size };
}

/** @param {Detail} detail */
function examplesOf({ near }) {
  return near.map(({ id, name, label }) => ({
    src: own(`small/${id}`),
    name,
    label: wordsFor(label),
  }));
}

/** @param {Photo} photo */
function sentenceOn(photo) {
  const { slider, kinds } = project();
  if (photo.leftOut) return "neither learned nor sorted";
  if (photo.missing) return "its file is no longer there";
  if (photo.unreadable) return photo.unreadable;
  if (photo.doubt) return photo.doubt;
  if (photo.answer !== undefined) return "as you said; it is one of the examples";
  if (photo.settled !== undefined) return "as it was when the batch was finished";
  if (!slider || photo.pValue === undefined || photo.closest === undefined) return "not checked";
  const words = strangeness(photo.pValue, slider.leastP);
  if (!isFaulty(photo)) return words;
  const hasSeveralKinds = kinds.filter((kind) => !kind.faulty).length > 1;
  const nearest = hasSeveralKinds && `nearest to ${photo.closest}`;
  return [photo.reason, words, nearest].filter(Boolean).join("; ");
}

/** @param {Photo} photo */
function figuresOn({ novelty, pValue }) {
  return novelty === undefined || pValue === undefined ? "" : figuresOf(novelty, pValue);
}

/** @param {string} selector */
function partOf(selector) {
  const part = viewer.querySelector(selector);
  if (!part) throw new Error(`The large view has no ${selector}.`);
  return part;
}

/** Have the large view follow the model. */
export function setUpLargeView() {
  onChange("photos", followTheModel);
  onChange("status", drawFooter);
}
