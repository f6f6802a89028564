// The verdicts and thresholds at a slider's false-alarm rate, from the table of web/scale.py.

/**
 * @typedef {object} Scale
 * @property {number[]} scores  The calibration scores, in rising order.
 * @property {number} lowest  The lowest false-alarm rate that the model can give.
 * @property {number} leastP  The lowest p-value that it can give.
 * @property {boolean} byClass  Whether each class has a threshold of its own.
 * @property {number[]} rates  The slider's steps.
 * @property {number[][]} thresholds  The threshold at each step: one row, or a row for each class.
 */

const ROUNDING = 1e-12;

/**
 * Give the rate that is used. A rate under the model's lowest is raised to it, but 0 flags nothing.
 * @param {number} rate
 * @param {Scale} scale
 */
export function rateInUse(rate, scale) {
  return rate === 0 ? 0 : Math.max(rate, scale.lowest);
}

/**
 * A sample is unknown when its p-value is at most the rate.
 * @param {number} pValue
 * @param {number} rate
 * @param {Scale} scale
 */
export function isFlagged(pValue, rate, scale) {
  return pValue <= rateInUse(rate, scale) * (1 + ROUNDING);
}

/**
 * Give the novelty above which a sample is unknown.
 * @param {number} rate
 * @param {Scale} scale
 * @param {number} [closest]  The number of the sample's closest class.
 */
export function thresholdAt(rate, { rates, thresholds }, closest = 0) {
  const step = rates.findLastIndex((each) => each <= rate + ROUNDING);
  return (thresholds[closest] ?? thresholds[0])[Math.max(0, step)];
}

/**
 * Give the threshold to draw on a histogram, or null if nothing is flagged or it differs by class.
 * @param {number} rate
 * @param {Scale} scale
 */
export function thresholdLine(rate, scale) {
  return rate > 0 && !scale.byClass ? thresholdAt(rate, scale) : null;
}
