// The report's words, which differ for a model that inspects parts.

import { UNKNOWN, verdictWords } from "../../page/words.js";
import { run } from "./run.js";

const OF_CLASSES = {
  passed: "known",
  flagged: "unknown",
  usual: "known",
  caught: "unknowns caught",
  alarms: "Known, but flagged",
  misses: "Unknown, but accepted",
  misnamed: "Known, but given another class",
};

/** @type {typeof OF_CLASSES} */
const OF_PARTS = {
  passed: "OK",
  flagged: "Faulty",
  usual: "good",
  caught: "faults caught",
  alarms: "Good, but called faulty",
  misses: "Faulty, but called OK",
  misnamed: "Good, but taken for another part",
};

export const terms = run.inspecting ? OF_PARTS : OF_CLASSES;

/** @param {string} [label]  A class. Without one, the words are those for a flagged sample. */
export function labelWords(label = UNKNOWN) {
  return verdictWords(label, { inspecting: run.inspecting, classCount: run.classes.length });
}
