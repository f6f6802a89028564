// What labels add to a report: figures, the ROC curve, the confusion matrix and the worst mistakes.

import { byId, fill, html, svg } from "../../page/dom.js";
import { percent } from "../../page/words.js";
import { drawAxes } from "./axes.js";
import { card } from "./cards.js";
import { drawConfusion } from "./confusion.js";
import { flaggedShares, isUnknown, run } from "./run.js";
import { terms } from "./wording.js";

/** @typedef {import("./run.js").Labelled} Labelled */

const MOST_MISTAKES = 6; // this many mistakes of each kind are shown

/** @param {Labelled} labelled */
export function drawEvaluation(labelled) {
  byId("labelled").hidden = false;
  const both = `${terms.usual} and ${terms.flagged.toLowerCase()} ${run.noun}s`;
  fill(
    byId("figures"),
    labelled.figures.map(({ name, value }) => `${name} ${value.toFixed(3)}`).join(" · "),
    !labelled.roc && ` The curve needs both ${both}.`,
  );
  drawRoc(labelled);
  drawConfusion(labelled);
  drawMistakes(labelled);
}

/** @param {Labelled} labelled */
function drawRoc(labelled) {
  const chart = byId("roc");
  const { roc } = labelled;
  chart.toggleAttribute("hidden", !roc);
  if (!roc) return;
  const { x, y } = drawAxes(chart, {
    left: 0,
    right: 1,
    top: 1,
    xTitle: `${terms.usual} ${run.noun}s flagged`,
    yTitle: terms.caught,
    format: percent,
  });
  const points = roc.falseAlarms.map((share, at) => `${x(share)},${y(roc.caught[at])}`).join(" ");
  const { falseAlarms, caught } = flaggedShares(labelled);
  chart.append(
    svg("path", { d: `M${x(0)} ${y(0)}L${x(1)} ${y(1)}`, stroke: "var(--line)" }),
    svg("polyline", { points, fill: "none", stroke: "var(--known)", "stroke-width": 2.5 }),
    svg("circle", { cx: x(falseAlarms), cy: y(caught), r: 6, fill: "var(--unknown)" }),
  );
}

/** @param {Labelled} labelled */
function drawMistakes({ mistakes }) {
  const kinds = [
    { title: terms.alarms, wrong: mistakes.alarms.filter(isUnknown) },
    { title: terms.misses, wrong: mistakes.misses.filter((row) => !isUnknown(row)) },
    { title: terms.misnamed, wrong: mistakes.misnamed.filter((row) => !isUnknown(row)) },
  ];
  const parts = kinds
    .filter(({ wrong }) => wrong.length > 0)
    .flatMap(({ title, wrong }) => {
      const cards = wrong.slice(0, MOST_MISTAKES).map((row) => card(row, wrong));
      return [html("h3", {}, title), html("div", { class: "cards" }, ...cards)];
    });
  fill(byId("worst"), ...parts);
  byId("mistakes").hidden = parts.length === 0;
}
