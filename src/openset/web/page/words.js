// Numbers and verdicts in plain words.

/** The label of a sample that is of no known class. */
export const UNKNOWN = "unknown";

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/**
 * @param {number} number
 * @param {string} noun
 * @param {string} [plural]
 */
export function counted(number, noun, plural = `${noun}s`) {
  return `${count(number)} ${number === 1 ? noun : plural}`;
}

/** @param {number} share */
export function percent(share) {
  return `${Number((100 * share).toPrecision(share < 0.1 ? 2 : 3))}%`;
}

/**
 * Word a label. A model that inspects parts says "OK" and "Faulty", and names the kind of part
 * only if it knows several.
 * @param {string} label  A class, or UNKNOWN.
 * @param {{inspecting: boolean, classCount: number}} model
 */
export function verdictWords(label, { inspecting, classCount }) {
  if (!inspecting) return label;
  if (label === UNKNOWN) return "Faulty";
  return classCount > 1 ? `OK (${label})` : "OK";
}

/**
 * Say how strange a sample is.
 * @param {number} pValue
 * @param {number} leastP  The lowest p-value that the model can give.
 */
export function strangeness(pValue, leastP) {
  if (pValue <= leastP) return "stranger than every known example";
  const share = (1 - pValue) / (1 - leastP);
  if (share < 0.5) return "as ordinary as most known examples";
  return `stranger than ${Math.floor(100 * share)}% of known examples`;
}

/**
 * Explain a sample's two figures, for those who ask to see them.
 * @param {number} novelty
 * @param {number} pValue
 */
export function figuresOf(novelty, pValue) {
  return (
    `Novelty ${novelty.toPrecision(3)}: higher is stranger. ` +
    `p ${Number(pValue.toPrecision(2))}: the share of known ones that look as strange.`
  );
}
