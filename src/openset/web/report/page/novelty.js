// The histogram of how strange the samples are.

import { byId, fill, svg } from "../../page/dom.js";
import { bars, binned } from "../../page/histogram.js";
import { thresholdLine } from "../../page/scale.js";
import { drawAxes, legendEntry } from "./axes.js";
import { isUnknown, run, slider } from "./run.js";
import { terms } from "./wording.js";

const BIN_COUNT = 48;
const HEADROOM = 1.08; // leaves room over the highest bar for the threshold's label

export function drawHistogram() {
  const chart = byId("histogram");
  const bins = binned(run.novelty, isUnknown, run.scale.scores, BIN_COUNT);
  const right = bins.low + BIN_COUNT * bins.width;
  const top = HEADROOM * bins.top;
  const { x, y } = drawAxes(chart, {
    left: bins.low,
    right,
    top,
    xTitle: "usual ← novelty → strange",
    yTitle: `number of ${run.noun}s`,
    format: (value) => (Math.abs(value) >= 1000 ? `${value / 1000}k` : `${value}`),
    leastYStep: 1,
  });
  const threshold = thresholdLine(slider.rate, run.scale);
  chart.append(...bars(bins, x, y, threshold));
  if (threshold !== null) {
    const hasRoom = threshold < (bins.low + right) / 2; // for a label right of the line
    const beside = { dx: hasRoom ? 5 : -5, "text-anchor": hasRoom ? "start" : "end" };
    chart.append(svg("text", { x: x(threshold), y: y(top) + 9, ...beside }, "threshold"));
  }
  fill(byId("line-words"), lineWords());
  fill(
    byId("histogram-legend"),
    legendEntry(terms.passed, "var(--known)"),
    legendEntry(terms.flagged, "var(--unknown)"),
    legendEntry(`the ${terms.usual} ${run.noun}s that set the threshold (scaled to fit)`),
  );
}

function lineWords() {
  if (slider.rate === 0) return "At a rate of 0 nothing is flagged.";
  if (run.scale.byClass) return "Each class has a threshold of its own.";
  return `Anything to the right of the dashed line is ${terms.flagged.toLowerCase()}.`;
}
