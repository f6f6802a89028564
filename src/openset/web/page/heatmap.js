// Colouring an anomaly map in the same way as the heatmaps that openset writes to files.

import { byId, html } from "./dom.js";

/**
 * An anomaly map in one byte a cell, as `pack_map` in web/pictures.py makes it.
 * @typedef {{columns: number, low: number, span: number, levels: string}} PackedMap
 */

const MOST_SIDE = 400; // the most pixels along the canvas's longer side
const PIXELS_A_CELL = 8;

/**
 * Paint a map on a canvas, which takes the picture's shape.
 * @param {HTMLCanvasElement} canvas
 * @param {PackedMap} map
 * @param {number} threshold  The novelty at which a place is strange.
 * @param {number} aspect  The picture's width over its height.
 */
export function paint(canvas, map, threshold, aspect) {
  /** @type {{levels: number[], colours: number[][]}} */
  const { levels, colours } = JSON.parse(byId("shapes").dataset.heat ?? "");
  const cells = Array.from(
    atob(map.levels),
    (byte) => map.low + map.span * (byte.charCodeAt(0) / 255) ** 2,
  );
  const { columns } = map;
  const rows = cells.length / columns;
  const median = cells.toSorted((a, b) => a - b)[cells.length >> 1];
  // The colours are scaled so that a usual place has the level 0, and the threshold the level 1.
  const usual = Math.min(median, 0.75 * threshold);

  const side = Math.min(MOST_SIDE, PIXELS_A_CELL * Math.max(columns, rows));
  canvas.width = Math.ceil(side * Math.min(1, aspect));
  canvas.height = Math.ceil(side / Math.max(1, aspect));
  const image = new ImageData(canvas.width, canvas.height);
  for (let y = 0; y < image.height; y++) {
    const down = cellsAround(y, image.height, rows);
    for (let x = 0; x < image.width; x++) {
      const across = cellsAround(x, image.width, columns);
      const [above, below] = [down.before, down.after].map((row) =>
        mix(
          cells[row * columns + across.before],
          cells[row * columns + across.after],
          across.share,
        ),
      );
      const level = (mix(above, below, down.share) - usual) / (threshold - usual || 1e-6);
      if (level <= levels[0]) continue;
      const reached = levels.findLastIndex((each) => each < level);
      const step = Math.min(levels.length - 2, reached);
      const share = Math.min(1, (level - levels[step]) / (levels[step + 1] - levels[step]));
      for (const [band, values] of colours.entries()) {
        image.data[4 * (y * image.width + x) + band] = mix(values[step], values[step + 1], share);
      }
    }
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

/** Make the key to a heatmap's colours. */
export function heatKey() {
  return html(
    "span",
    { class: "key faint" },
    "usual",
    html("i", {}),
    "differs from the known ones",
  );
}

/**
 * Find the two cells that a pixel lies between, and how far it is from the first to the second.
 * @param {number} pixel
 * @param {number} pixels
 * @param {number} cells
 */
function cellsAround(pixel, pixels, cells) {
  const place = Math.max(0, Math.min(cells - 1, ((pixel + 0.5) * cells) / pixels - 0.5));
  return { before: Math.floor(place), after: Math.ceil(place), share: place % 1 };
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} share
 */
function mix(from, to, share) {
  return from + share * (to - from);
}
