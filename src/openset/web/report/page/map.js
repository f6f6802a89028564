// The map, on which like samples lie near each other.

import { byId, fill, svg, typedById } from "../../page/dom.js";
import { count } from "../../page/words.js";
import { legendEntry } from "./axes.js";
import { card, enlarge } from "./cards.js";
import { hasPicture, isUnknown, rows, run } from "./run.js";
import { labelWords, terms } from "./wording.js";

// The classes' colours. None of them is red, because red stands for a flagged sample.
const COLOURS = "3572d4 2f9e57 9a5bd0 d3ac19 1fb6c9 7b8494 e58ad0 97c93d 3b4a9e 8a6d4b".split(" ");
const AREA = { margin: 8, width: 544, height: 264 }; // within a view box of 560 by 280
const CROWDED = 300; // with more samples than this, the dots are smaller
const REACH = 16; // how far from a dot a finger or the pointer may be, in the view box's units
const PEEK_OFFSET = 12; // the pixels between the pointer and the card that it brings up

const chart = typedById("map", SVGSVGElement);
const peek = byId("peek");

export function startMap() {
  const named = run.classes.slice(0, COLOURS.length);
  const unnamed = run.classes.length - named.length;
  fill(
    byId("legend"),
    legendEntry(terms.flagged, "var(--unknown)"),
    ...named.map((name, label) => legendEntry(labelWords(name), colourOf(label))),
    unnamed && `and ${count(unnamed)} more`,
  );
  chart.addEventListener("pointermove", (event) => {
    if (event.pointerType === "mouse") showPeek(event);
  });
  chart.addEventListener("click", (event) => {
    const row = rowAt(event);
    if (row !== undefined && hasPicture(row)) enlarge(row, rows);
    else showPeek(event);
  });
  chart.addEventListener("pointerleave", hidePeek);
  addEventListener("pointerdown", hidePeek);
  addEventListener("scroll", hidePeek);
}

export function drawMap() {
  const { samples, examples } = run.map;
  const r = samples.length > CROWDED ? 2.8 : 4;
  const pale = examples.map((example) =>
    svg("circle", { ...centreOf(example), r: 5, fill: colourOf(example.label), opacity: 0.16 }),
  );
  const dots = samples.map((sample) => {
    const colour = isUnknown(sample.row) ? "var(--unknown)" : colourOf(run.closest[sample.row]);
    return svg("circle", { ...centreOf(sample), r, fill: colour, "data-row": sample.row });
  });
  fill(chart, ...pale, ...dots);
}

/**
 * Show the card of the sample that is pointed at, if there is one.
 * @param {MouseEvent} event
 */
function showPeek(event) {
  const row = rowAt(event);
  peek.hidden = row === undefined;
  if (row === undefined) return;
  fill(peek, card(row, rows));
  const left = Math.min(event.clientX + PEEK_OFFSET, innerWidth - peek.offsetWidth);
  const top = Math.min(event.clientY + PEEK_OFFSET, innerHeight - peek.offsetHeight);
  peek.style.left = `${Math.max(0, left)}px`;
  peek.style.top = `${Math.max(0, top)}px`;
}

function hidePeek() {
  peek.hidden = true;
}

/**
 * Find the row of the nearest dot within reach.
 * @param {MouseEvent} event
 */
function rowAt({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(chart.getScreenCTM()?.inverse());
  let nearest;
  let least = REACH;
  for (const sample of run.map.samples) {
    const { cx, cy } = centreOf(sample);
    const distance = Math.hypot(cx - x, cy - y);
    if (distance < least) {
      least = distance;
      nearest = sample.row;
    }
  }
  return nearest;
}

/** @param {import("./run.js").Point} point */
function centreOf({ x, y }) {
  return { cx: AREA.margin + AREA.width * x, cy: AREA.margin + AREA.height * y };
}

/** @param {number} label  The number of a class. */
function colourOf(label) {
  return `#${COLOURS[label % COLOURS.length]}`;
}
