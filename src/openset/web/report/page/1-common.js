// The files of this folder are joined in order into one script. Rows are numbered strangest first.
"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { classes, names, novelty, ranks, closest, calibration, labelled } = data;
const rows = names.map((_, row) => row);
let rank = data.rank; // how many of the possible p-values are unknown
const redraws = [];

const isUnknown = (row) => ranks[row] <= rank;
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${+(100 * share).toPrecision(share < 0.1 ? 2 : 3)}%`;

// Children that are strings become text, never markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS($("map").namespaceURI, tag), attributes, children);
const picture = (jpeg, name) =>
  html("img", { class: "picture", src: `data:image/jpeg;base64,${jpeg}`, alt: name, title: name });

function example(number) {
  const [name, label, jpeg] = data.examples[number];
  if (!jpeg) return html("div", { class: "faint" }, `Like ${name} (${classes[label]})`);
  return html("figure", {}, picture(jpeg, name), html("figcaption", { class: "faint" }, classes[label]));
}

function card(row) {
  const { pictures = [], near = [] } = data.details[row] ?? {};
  const name = classes[closest[row]];
  const drawn = near.filter((number) => data.examples[number][2]).slice(0, pictures.length > 1 ? 1 : 3);
  const truth = labelled && (labelled.folders[labelled.truth[row]] ?? "unknown");
  const p = +(ranks[row] / (calibration.length + 1)).toPrecision(2);
  return html("article", { class: `box card${isUnknown(row) ? " unknown" : ""}` },
    html("div", { class: "row head" },
      html("span", { class: "verdict" }, isUnknown(row) ? "unknown" : name),
      html("span", { class: "faint" }, `novelty ${novelty[row].toPrecision(3)} · p ${p}`)),
    html("div", { class: "row" },
      ...pictures.map((jpeg) => picture(jpeg, names[row])),
      ...(drawn.length ? drawn : near.slice(0, 1)).map(example)),
    html("div", { class: "faint", style: "margin-top: 6px" }, html("b", {}, names[row])),
    html("div", { class: "faint" },
      classes.length > 1 && `closest class ${name} (${data.confidence[row]}%)`,
      truth && `${classes.length > 1 ? " · " : ""}truly ${truth}`));
}
