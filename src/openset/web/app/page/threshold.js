// The slider of false alarms, beside a histogram of how strange the batch's photos are.

import { byId, fill, html, typedById } from "../../page/dom.js";
import { bars, binned } from "../../page/histogram.js";
import { count, UNKNOWN } from "../../page/words.js";
import { act } from "./api.js";
import {
  isFlagged,
  onChange,
  project,
  redraw,
  shownBatch,
  sliderStep,
  store,
  wordsFor,
} from "./store.js";

// The histogram's size in its own units, as page.html gives it.
const WIDTH = 200;
const HEIGHT = 40;
const BINS = 40;

const slider = typedById("rate", HTMLInputElement);

function drawThreshold() {
  const { slider: scale, photos, inspecting, noun } = project();
  const batch = shownBatch();
  byId("threshold").hidden = !scale || !batch || batch.finished;
  if (!scale || byId("threshold").hidden) return;
  const step = Math.min(sliderStep(), scale.rates.length - 1);
  slider.max = String(scale.rates.length - 1);
  slider.value = String(step);

  const open = photos.filter(
    (photo) => photo.novelty !== undefined && photo.answer === undefined && !photo.leftOut,
  );
  const novelty = open.map((photo) => photo.novelty ?? 0);
  const bins = binned(novelty, (place) => isFlagged(open[place]), scale.scores, BINS);
  /** @param {number} value */
  const x = (value) => (WIDTH * (value - bins.low)) / (BINS * bins.width);
  /** @param {number} number */
  const y = (number) => HEIGHT - (0.9 * HEIGHT * number) / bins.top;
  fill(byId("histogram"), ...bars(bins, x, y, scale.thresholds?.[step] ?? null));

  const flagged = `${count(open.filter(isFlagged).length)} of ${count(open.length)}`;
  fill(byId("catches"), html("b", {}, flagged), `are flagged as ${wordsFor(UNKNOWN)}`);
  const odds = `about 1 in ${count(Math.round(1 / scale.rates[step]))}`;
  slider.ariaValueText = odds;
  fill(
    byId("costs"),
    html("b", {}, odds),
    `${inspecting ? "good parts" : `ordinary ${noun}s`} flagged by mistake`,
    step === 0 && "; to go lower, add examples",
  );
}

/** Have the slider drawn, and followed. */
export function setUpThreshold() {
  slider.oninput = () => {
    store.draggedStep = slider.valueAsNumber;
    redraw("photos");
  };
  slider.onchange = async () => {
    const step = slider.valueAsNumber;
    // The far left is sent as 0, so that it still means "the lowest" when that rate falls.
    await act({ do: "rate", rate: step === 0 ? 0 : project().slider?.rates[step] });
    if (store.draggedStep === step) store.draggedStep = null;
    redraw("photos");
  };
  onChange("photos", drawThreshold);
}
