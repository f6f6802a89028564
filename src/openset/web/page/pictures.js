// Showing a picture, under its heatmap and the outlines of its defects if it has them.

import { html, svg } from "./dom.js";
import { paint } from "./heatmap.js";

/**
 * @typedef {object} Picture
 * @property {string} src
 * @property {string} name
 * @property {import("./heatmap.js").PackedMap | null} [map]
 * @property {number} [threshold]  The novelty at which a place of the map is strange.
 * @property {number[][]} [outlines]  Each defect's corners as x, y, x, y and so on, in pixels.
 * @property {number[]} [size]  The picture's own width and height.
 */

const TINY = 64; // a picture of up to so many pixels is enlarged without smoothing

/**
 * Make a data URL from a JPEG in Base64.
 * @param {string} text
 */
export function jpeg(text) {
  return `data:image/jpeg;base64,${text}`;
}

/**
 * @param {Picture} picture
 * @param {"picture" | "stage"} [kind]  A small square, or the large view's picture.
 */
export function pictureElement({ src, name, map, threshold, outlines, size }, kind = "picture") {
  const image = html("img", { src, alt: name, title: name, draggable: false });
  const canvas = map && html("canvas", { class: "mark" });
  image.onload = () => {
    image.classList.toggle("tiny", image.naturalWidth <= TINY);
    if (map && canvas && threshold !== undefined) {
      paint(canvas, map, threshold, image.naturalWidth / image.naturalHeight);
    }
  };
  const polygons = (outlines ?? []).map((points) => svg("polygon", { points: points.join(" ") }));
  const lines =
    size &&
    polygons.length > 0 &&
    svg("svg", { class: "mark", viewBox: `0 0 ${size.join(" ")}` }, ...polygons);
  return html("span", { class: kind }, image, canvas, lines);
}

/**
 * Make a small picture that opens a larger view.
 * @param {Picture} picture
 * @param {() => void} open
 */
export function enlargingButton(picture, open) {
  const attributes = { class: "enlarge", "aria-label": `Enlarge ${picture.name}`, onclick: open };
  return html("button", attributes, pictureElement(picture));
}
