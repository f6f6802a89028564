// What all the pages share: making elements, plain words, heatmaps, the large view and charts.
"use strict";
const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${+(100 * share).toPrecision(share < 0.1 ? 2 : 3)}%`;
const jpeg = (text) => `data:image/jpeg;base64,${text}`;

// Children that are strings become text, never markup. Functions become event handlers.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS($("shapes").namespaceURI, tag), attributes, children);

// One spelling of a path, however it was typed, or pasted from a table or a file manager.
const searchable = (text) =>
  text.trim().replace(/^["']|["']$/g, "").replaceAll("\\", "/").replace(/^\.\//, "").normalize("NFC").toLowerCase();
const matches = (path, words) => path.includes(words) || words.endsWith(`/${path}`);

// A sample is unknown when its p-value is at most the rate. A rate under the lowest counts as the lowest.
const rateInUse = (rate, scale) => rate && Math.max(rate, scale.lowest);
const isFlagged = (p, rate, scale) => p <= rateInUse(rate, scale) * (1 + 1e-12);

// The novelty above which a sample is unknown, given the number of its closest class.
function thresholdAt(rate, { rates, thresholds }, closest = 0) {
  const step = rates.findLastIndex((each) => each <= rate + 1e-12);
  return (thresholds[closest] ?? thresholds[0])[Math.max(0, step)];
}

// A histogram has a line at the threshold, unless nothing is flagged or each class has its own.
const thresholdLine = (rate, scale) => (rate && !scale.byClass ? thresholdAt(rate, scale) : null);

// Words for a p-value, given the lowest one that the model can give.
function strangeness(p, lowest) {
  if (p <= lowest) return "stranger than every known example";
  const share = (1 - p) / (1 - lowest);
  return share < 0.5 ? "as usual as most known examples" : `stranger than ${Math.floor(100 * share)}% of known examples`;
}
const figuresOf = (novelty, p) =>
  `Novelty ${novelty.toPrecision(3)}: higher is stranger. p ${+p.toPrecision(2)}: the share of known ones that look as strange.`;

// Colours an anomaly map as --heatmaps does, on a canvas of the picture's shape.
function paint(canvas, map, threshold, aspect) {
  const { levels, colours } = JSON.parse($("shapes").dataset.heat);
  const cells = Array.from(atob(map.levels), (byte) => map.low + map.span * (byte.charCodeAt(0) / 255) ** 2);
  const [columns, rows] = [map.columns, cells.length / map.columns];
  const usual = Math.min([...cells].sort((a, b) => a - b)[cells.length >> 1], 0.75 * threshold);
  const side = Math.min(400, 8 * Math.max(columns, rows));
  canvas.width = Math.ceil(side * Math.min(1, aspect));
  canvas.height = Math.ceil(side / Math.max(1, aspect));
  const image = new ImageData(canvas.width, canvas.height);
  const between = (place, length, size) => {
    const at = Math.max(0, Math.min(size - 1, ((place + 0.5) * size) / length - 0.5));
    return [Math.floor(at), Math.ceil(at), at % 1];
  };
  const mix = (a, b, share) => a + share * (b - a);
  for (let y = 0; y < image.height; y++) {
    const [above, below, down] = between(y, image.height, rows);
    for (let x = 0; x < image.width; x++) {
      const [left, right, across] = between(x, image.width, columns);
      const along = (row) => mix(cells[row * columns + left], cells[row * columns + right], across);
      const level = (mix(along(above), along(below), down) - usual) / (threshold - usual || 1e-6);
      if (level <= levels[0]) continue;
      const step = Math.min(levels.length - 2, levels.findLastIndex((each) => each < level));
      const share = Math.min(1, (level - levels[step]) / (levels[step + 1] - levels[step]));
      colours.forEach((band, at) => (image.data[4 * (y * image.width + x) + at] = mix(band[step], band[step + 1], share)));
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// A picture, under its heatmap and the outlines of its defects if it has them.
function shown({ src, name, map, threshold, outlines, size }, kind = "picture") {
  const image = html("img", { src, alt: name, title: name, draggable: false });
  const canvas = map && html("canvas", { class: "mark" });
  image.onload = () => {
    image.classList.toggle("tiny", image.naturalWidth <= 64);
    if (map) paint(canvas, map, threshold, image.naturalWidth / image.naturalHeight);
  };
  const lines = outlines?.length && svg("svg", { class: "mark", viewBox: `0 0 ${size.join(" ")}` },
    ...outlines.map((points) => svg("polygon", { points: points.join(" ") })));
  return html("span", { class: kind }, image, canvas, lines);
}

const heatKey = () => html("span", { class: "key faint" }, "usual", html("i", {}), "differs from the known ones");

// The large view. A click on the picture zooms in on that spot.
function view({ verdict, unknown, words, figures, examples = [], likeness = "Most like these known ones", controls, ...picture }) {
  const stage = shown(picture, "stage");
  stage.onclick = ({ offsetX, offsetY }) => {
    if (!stage.classList.contains("zoomed")) stage.style.setProperty("--at", `${offsetX}px ${offsetY}px`);
    stage.classList.toggle("zoomed");
  };
  const marks = html("input", { type: "checkbox", checked: "", onchange: () => stage.classList.toggle("bare") });
  $("viewer").className = unknown ? "unknown" : "";
  $("viewer").replaceChildren(stage, html("div", { class: "beside" },
    html("div", { class: "row head" }, html("span", { class: "verdict" }, verdict),
      html("button", { onclick: () => $("viewer").close() }, "Close")),
    html("p", { class: "faint" }, picture.name),
    words && html("p", { class: "sentence" }, words),
    picture.map && html("p", {}, html("label", {}, marks, " Mark where it differs"), heatKey()),
    controls,
    examples.length && html("h3", {}, likeness),
    html("div", { class: "examples" }, ...examples.map((each) =>
      html("figure", {}, shown(each), html("figcaption", { class: "faint clipped" }, each.label)))),
    figures && html("details", { class: "faint" }, html("summary", {}, "Figures"), figures)));
  if (!$("viewer").open) $("viewer").showModal();
}
$("viewer").onclick = ({ target }) => target === $("viewer") && $("viewer").close();

const enlarging = (picture, open) =>
  html("button", { class: "enlarge", "aria-label": `Enlarge ${picture.name}`, onclick: open }, shown(picture));

function download(name, blob) {
  const link = html("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Counts how strange the samples are, in bins that also hold the known samples' scores.
function binned(novelty, isUnknown, calibration, bins) {
  const sorted = Float64Array.from(novelty).sort();
  const low = Math.min(sorted[0] ?? Infinity, calibration[0]);
  const most = Math.max(sorted.at(-1 - Math.floor(sorted.length / 200)) ?? -Infinity, calibration.at(-1));
  const width = ((most - low) * 1.02 || 1) / bins;
  const bin = (value) => Math.min(bins - 1, Math.floor((value - low) / width));
  const [known, unknown, usual] = [0, 1, 2].map(() => Array(bins).fill(0));
  novelty.forEach((value, at) => (isUnknown(at) ? unknown : known)[bin(value)]++);
  for (const score of calibration) usual[bin(score)]++;
  return { low, width, known, unknown, usual, top: Math.max(1, ...known.map((n, at) => n + unknown[at])) };
}

// Draws those bins, given the functions from values to places.
function bars({ low, width, known, unknown, usual, top }, x, y, threshold) {
  const edge = (at) => x(low + at * width);
  const bar = (at, from, size, fill) =>
    svg("rect", { x: edge(at) + 0.5, width: edge(1) - edge(0) - 1, y: y(from + size), height: y(0) - y(size), fill });
  const outline = usual.map((n, at) => `V${y((n * top) / Math.max(...usual))}H${edge(at + 1)}`).join("");
  const line = { stroke: "var(--ink)", "stroke-width": 1.5, "stroke-dasharray": "5 4" };
  return [
    ...known.flatMap((n, at) => [bar(at, 0, n, "var(--known)"), bar(at, n, unknown[at], "var(--unknown)")]),
    svg("path", { d: `M${edge(0)} ${y(0)}${outline}`, fill: "none", stroke: "var(--faint)", opacity: 0.7 }),
    threshold === null ? "" : svg("path", { d: `M${x(threshold)} ${y(1.08 * top)}V${y(0)}`, ...line }),
  ];
}
