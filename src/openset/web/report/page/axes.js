// The axes and legends of the report's charts.

import { fill, html, svg } from "../../page/dom.js";

/**
 * @typedef {object} Axes
 * @property {number} left  The value at the left edge.
 * @property {number} right
 * @property {number} top  The value at the top. That at the bottom is 0.
 * @property {string} xTitle
 * @property {string} yTitle
 * @property {(value: number) => string} format  Words a tick's value.
 * @property {number} [leastYStep]  The least distance between two ticks, such as 1 for counts.
 */

const PLOT = { left: 56, right: 540, top: 10, bottom: 262 }; // within a view box of 560 by 300
const MOST_STEPS = 6.5; // the ticks divide an axis into at most this many steps

/**
 * Empty a chart and draw its axes. Give the functions from values to places.
 * @param {Element} chart
 * @param {Axes} axes
 */
export function drawAxes(chart, { left, right, top, xTitle, yTitle, format, leastYStep = 0 }) {
  /** @param {number} value */
  const x = (value) => PLOT.left + ((value - left) / (right - left)) * (PLOT.right - PLOT.left);
  /** @param {number} value */
  const y = (value) => PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top);
  const centred = { "text-anchor": "middle" };
  const yTicks = ticks(0, top, leastYStep).flatMap((value) => [
    svg("path", { d: `M${PLOT.left} ${y(value)}H${PLOT.right}`, stroke: "var(--line)" }),
    svg("text", { x: PLOT.left - 5, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const xTicks = ticks(left, right, 0).map((value) =>
    svg("text", { x: x(value), y: PLOT.bottom + 15, ...centred }, format(value)),
  );
  fill(
    chart,
    ...yTicks,
    ...xTicks,
    svg("text", { x: x((left + right) / 2), y: PLOT.bottom + 34, ...centred }, xTitle),
    svg("text", { transform: `translate(10 ${y(top / 2)}) rotate(-90)`, ...centred }, yTitle),
  );
  return { x, y };
}

/**
 * @param {string} words
 * @param {string} [colour]  Without one, the mark is an outline.
 */
export function legendEntry(words, colour) {
  const mark = colour ? { style: `background: ${colour}` } : { class: "outline" };
  return html("span", { class: "clipped", title: words }, html("i", mark), words);
}

/**
 * Choose round values from `low` to `high`.
 * @param {number} low
 * @param {number} high
 * @param {number} leastStep
 */
function ticks(low, high, leastStep) {
  const finest = (high - low) / MOST_STEPS;
  const power = 10 ** Math.floor(Math.log10(finest));
  const multiple = [1, 2, 5].find((each) => each * power >= finest) ?? 10;
  const step = Math.max(leastStep, multiple * power);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, place) => Number(((first + place) * step).toPrecision(6)));
}
