// A histogram of how strange some samples are, beside the outline of the known samples' scores.

import { svg } from "./dom.js";

/**
 * @typedef {object} Bins
 * @property {number} low  Where the first bin starts.
 * @property {number} width  The width of each bin, in units of novelty.
 * @property {number[]} known  How many of the samples that pass are in each bin.
 * @property {number[]} unknown  The same for those that are flagged.
 * @property {number[]} usual  The same for the calibration scores.
 * @property {number} top  The height of the highest bar.
 */

const OUTLYING_SHARE = 1 / 200; // the last bin takes this share of the samples, however strange

/**
 * Count the samples and the calibration scores in bins of equal width.
 * @param {number[]} novelty
 * @param {(place: number) => boolean} isUnknown  Takes a sample's place in `novelty`.
 * @param {number[]} calibration  The calibration scores, in rising order.
 * @param {number} binCount
 * @returns {Bins}
 */
export function binned(novelty, isUnknown, calibration, binCount) {
  const sorted = Float64Array.from(novelty).sort();
  const low = Math.min(sorted[0] ?? Infinity, calibration[0]);
  const nearlyMost = sorted.at(-1 - Math.floor(sorted.length * OUTLYING_SHARE)) ?? -Infinity;
  const high = Math.max(nearlyMost, calibration[calibration.length - 1]);
  const width = ((high - low) * 1.02 || 1) / binCount;

  /** @param {number[]} values */
  function counts(values) {
    const inBins = Array(binCount).fill(0);
    for (const value of values) inBins[Math.min(binCount - 1, Math.floor((value - low) / width))]++;
    return inBins;
  }

  const known = counts(novelty.filter((_, place) => !isUnknown(place)));
  const unknown = counts(novelty.filter((_, place) => isUnknown(place)));
  const top = Math.max(1, ...known.map((number, bin) => number + unknown[bin]));
  return { low, width, known, unknown, usual: counts(calibration), top };
}

/**
 * Draw the bins as SVG elements.
 * @param {Bins} bins
 * @param {(novelty: number) => number} x  Turns a novelty score into a place across the chart.
 * @param {(count: number) => number} y  Turns a count into a place down the chart.
 * @param {number | null} threshold  Where to draw a line, if anywhere.
 */
export function bars({ low, width, known, unknown, usual, top }, x, y, threshold) {
  /** @param {number} bin */
  const edge = (bin) => x(low + bin * width);

  /**
   * @param {number} bin
   * @param {number} base
   * @param {number} size
   * @param {string} fill
   */
  function bar(bin, base, size, fill) {
    const across = { x: edge(bin) + 0.5, width: edge(1) - edge(0) - 1 };
    return svg("rect", { ...across, y: y(base + size), height: y(0) - y(size), fill });
  }

  const shapes = known.flatMap((number, bin) => [
    bar(bin, 0, number, "var(--known)"),
    bar(bin, number, unknown[bin], "var(--unknown)"),
  ]);
  const stretch = top / Math.max(...usual);
  const steps = usual.map((number, bin) => `V${y(number * stretch)}H${edge(bin + 1)}`);
  const outline = `M${edge(0)} ${y(0)}${steps.join("")}`;
  shapes.push(svg("path", { d: outline, fill: "none", stroke: "var(--faint)", opacity: 0.7 }));
  if (threshold !== null) {
    const dashed = { stroke: "var(--ink)", "stroke-width": 1.5, "stroke-dasharray": "5 4" };
    shapes.push(svg("path", { d: `M${x(threshold)} ${y(1.08 * top)}V${y(0)}`, ...dashed }));
  }
  return shapes;
}
