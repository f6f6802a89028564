// The report: its heading, and the slider that every part follows.

import { byId, fill, html, typedById } from "../../page/dom.js";
import { count, counted, percent } from "../../page/words.js";
import { drawEvaluation } from "./evaluation.js";
import { startGroups } from "./groups.js";
import { drawMap, startMap } from "./map.js";
import { drawHistogram } from "./novelty.js";
import { flaggedShares, isUnknown, rows, run, slider } from "./run.js";
import { drawSamples, startSamples } from "./samples.js";
import { terms } from "./wording.js";

function drawAbout() {
  const classes = counted(run.classes.length, "known class", "known classes");
  const parts = counted(run.classes.length, "kind of good part", "kinds of good part");
  fill(
    byId("about"),
    counted(rows.length + run.errorCount, run.noun),
    run.folder && ` in ${run.folder}`,
    `, against ${run.inspecting ? parts : classes}.`,
  );
}

function startSlider() {
  const input = typedById("rate", HTMLInputElement);
  input.max = String(Math.max(Number(input.max), 100 * run.rate));
  input.valueAsNumber = 100 * run.rate;
  input.oninput = () => {
    slider.rate = input.valueAsNumber / 100;
    drawAtRate();
  };
}

function drawAtRate() {
  const { lowest } = run.scale;
  const isTooLow = slider.rate > 0 && slider.rate < lowest;
  fill(byId("asked"), percent(slider.rate));
  fill(byId("floor"), isTooLow && `this model cannot go under ${percent(lowest)}`);
  drawCounts();
  drawSamples();
  drawHistogram();
  drawMap();
  if (run.labelled) drawEvaluation(run.labelled);
}

function drawCounts() {
  const flagged = rows.filter(isUnknown).length;
  const share = percent(flagged / Math.max(1, rows.length));
  const shares = run.labelled && flaggedShares(run.labelled);
  fill(
    byId("counts"),
    figure(count(rows.length - flagged), terms.passed, "var(--known)"),
    figure(count(flagged), `${terms.flagged} (${share})`, "var(--unknown)"),
    shares && shareFigure(shares.falseAlarms, "false alarms"),
    shares && shareFigure(shares.caught, terms.caught),
    run.errorCount > 0 && figure(count(run.errorCount), "could not be read"),
  );
}

/**
 * @param {number} share  NaN where there is nothing to take a share of.
 * @param {string} words
 */
function shareFigure(share, words) {
  return !Number.isNaN(share) && figure(percent(share), words);
}

/**
 * @param {string} value
 * @param {string} words
 * @param {string} [colour]
 */
function figure(value, words, colour = "var(--ink)") {
  const number = html("b", { style: `color: ${colour}` }, value);
  return html("div", { class: "figure faint" }, number, words);
}

drawAbout();
startSlider();
startSamples();
startMap();
startGroups();
drawAtRate();
