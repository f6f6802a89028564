// The grid of photos. Only the tiles in sight exist, so a long list is no slower. The selection is
// kept as photos' ids and not as places, so it stays right when the list changes.

import { byId, fill } from "../../page/dom.js";
import { viewer } from "../../page/viewer.js";
import { count } from "../../page/words.js";
import { AnswerRow } from "./answers.js";
import { firstClick } from "./dialogs.js";
import { enlarge } from "./large.js";
import { isFaulty, project } from "./store.js";
import { markDefects, Tile } from "./tiles.js";

/** @typedef {import("./types.js").Photo} Photo */

// In pixels: the least width of a tile, the gap between tiles, and the height of a tile's caption.
const LEAST_WIDTH = 142;
const GAP = 10;
const CAPTION = 38;

export const grid = byId("grid");
const board = byId("tiles");
/** @type {Map<string, Tile>} */
const tiles = new Map();
/** @type {Set<string>} */
const chosen = new Set();
/** @type {Photo[]} */
let listed = [];
let current = 0; // the place that the arrow keys move from
let anchor = 0; // the place from which Shift extends the selection
let drawnFor = ""; // the project, method and version that the tiles were last drawn for

export const gridAnswers = new AnswerRow({
  photos: () => [...chosen],
  answered() {
    chooseNone();
    grid.focus();
  },
});
byId("answers").append(gridAnswers.element);

/**
 * @param {Photo[]} photos
 * @param {boolean} isAnotherList
 */
export function showPhotos(photos, isAnotherList) {
  const places = new Map(photos.map((photo, place) => [photo.id, place]));
  const followed = chosen.size > 0 ? places.get(listed[current]?.id) : undefined;
  anchor = places.get(listed[anchor]?.id) ?? 0;
  current = followed ?? Math.max(0, Math.min(current, photos.length - 1));
  listed = photos;
  for (const id of chosen) {
    if (isAnotherList || !places.has(id)) chosen.delete(id);
  }
  if (isAnotherList) {
    current = 0;
    anchor = 0;
    grid.scrollTop = 0;
  }
  dropOutdatedTiles();
  drawChoice();
}

/** Drop every tile if the project or its method has changed, and failed pictures at any change. */
function dropOutdatedTiles() {
  const { project: id, method, version } = project();
  const isSameKind = drawnFor.startsWith(`${id} ${method} `);
  const isSameVersion = drawnFor === `${id} ${method} ${version}`;
  drawnFor = `${id} ${method} ${version}`;
  for (const [photo, tile] of tiles) {
    if (!isSameKind || (tile.hasFailed && !isSameVersion)) {
      tile.remove();
      tiles.delete(photo);
    }
  }
}

function layout() {
  const columns = Math.max(1, Math.floor((board.clientWidth + GAP) / (LEAST_WIDTH + GAP)));
  const width = (board.clientWidth + GAP) / columns;
  return { columns, width, height: width + CAPTION };
}

function drawTiles() {
  if (!drawnFor) return;
  const { columns, width, height } = layout();
  board.style.height = `${Math.ceil(listed.length / columns) * height}px`;
  const first = Math.max(0, Math.floor(grid.scrollTop / height) - 1) * columns;
  const rows = grid.clientHeight > 0 ? Math.ceil(grid.clientHeight / height) + 3 : 0;
  const inSight = listed.slice(first, first + rows * columns);
  const wanted = new Set(inSight.map((photo) => photo.id));
  for (const [id, tile] of tiles) {
    if (wanted.has(id)) continue;
    tile.remove();
    tiles.delete(id);
  }

  /** @type {Map<string, Tile>} */
  const flagged = new Map();
  for (const [offset, photo] of inSight.entries()) {
    const tile = tiles.get(photo.id) ?? new Tile(photo);
    if (!tiles.has(photo.id)) board.append(tile.element);
    tiles.set(photo.id, tile);
    tile.draw(photo);
    if (isFaulty(photo)) flagged.set(photo.id, tile);

    const place = first + offset;
    const { style, classList } = tile.element;
    style.width = `${width - GAP}px`;
    style.left = `${(place % columns) * width}px`;
    style.top = `${Math.floor(place / columns) * height}px`;
    classList.toggle("current", place === current);
    tile.element.ariaSelected = String(chosen.has(photo.id));
  }
  grid.setAttribute("aria-activedescendant", `photo-${listed[current]?.id}`);
  markDefects(flagged);
}

function drawChoice() {
  const several = chosen.size > 1 ? `These ${count(chosen.size)} are:` : "This is:";
  fill(byId("chosen"), chosen.size > 0 ? several : "Choose some, then say what they are:");
  fill(byId("choose-all"), chosen.size > 0 ? "Choose none" : "Choose all");
  byId("choose-all").hidden = listed.length === 0;
  byId("review").hidden = listed.length === 0;
  gridAnswers.draw();
  drawTiles();
}

export function chooseAll() {
  for (const photo of listed) chosen.add(photo.id);
  drawChoice();
}

function chooseNone() {
  chosen.clear();
  drawChoice();
}

/**
 * @param {number} place
 * @param {boolean} isRange  Whether to choose every photo from the anchor to this place.
 */
function choose(place, isRange) {
  current = place;
  if (isRange) {
    const range = listed.slice(Math.min(place, anchor), Math.max(place, anchor) + 1);
    for (const photo of range) chosen.add(photo.id);
  } else {
    anchor = place;
    if (!chosen.delete(listed[place].id)) chosen.add(listed[place].id);
  }
  drawChoice();
}

/**
 * @param {number} steps
 * @param {boolean} isRange
 */
function moveBy(steps, isRange) {
  const { columns, height } = layout();
  const place = Math.max(0, Math.min(listed.length - 1, current + steps));
  const top = Math.floor(place / columns) * height;
  const least = top + height + GAP - grid.clientHeight;
  grid.scrollTop = Math.min(top, Math.max(grid.scrollTop, least));
  if (isRange) {
    choose(place, true);
    return;
  }
  current = place;
  anchor = place;
  drawTiles();
}

/**
 * Move, choose or enlarge by a key, and tell whether the key is one of the grid's.
 * @param {KeyboardEvent} event
 */
export function takeGridKey({ key, shiftKey, target }) {
  if (listed.length === 0) return false;
  const { columns } = layout();
  const steps = new Map([
    ["ArrowLeft", -1],
    ["ArrowRight", 1],
    ["ArrowUp", -columns],
    ["ArrowDown", columns],
    ["Home", -Infinity],
    ["End", Infinity],
  ]).get(key);
  const isOnGrid = target === grid || target === document.body;
  if (steps !== undefined) {
    grid.focus();
    moveBy(steps, shiftKey);
  } else if (isOnGrid && key === " ") choose(current, false);
  else if (isOnGrid && key === "Enter") enlarge(listed, current);
  else if (isOnGrid && key === "Escape") chooseNone();
  else return false;
  return true;
}

/** @param {Event} event */
function placeOf({ target }) {
  const tile = target instanceof Element ? target.closest(".tile") : null;
  return listed.findIndex((photo) => photo.id === tile?.getAttribute("data-photo"));
}

/** Have the grid follow clicks, scrolling and its own size. */
export function setUpGrid() {
  board.onclick = (event) => {
    const place = placeOf(event);
    if (place < 0) return;
    if (event.target instanceof HTMLButtonElement) enlarge(listed, place);
    else choose(place, event.shiftKey);
  };
  board.ondblclick = (event) => {
    if (placeOf(event) >= 0) enlarge(listed, placeOf(event));
  };
  byId("choose-all").onclick = firstClick(() => (chosen.size > 0 ? chooseNone() : chooseAll()));
  byId("review").onclick = () => enlarge(listed, 0);
  viewer.addEventListener("close", () => grid.focus());
  grid.onscroll = drawTiles;
  new ResizeObserver(drawTiles).observe(grid);
}
