// What the user has decided about each finding. The browser keeps it, so it outlasts a reload.

import { byId } from "../../page/dom.js";
import { audit } from "./data.js";

/** @typedef {import("./data.js").Finding} Finding */
/** @typedef {"accepted" | "rejected" | null} Decision */

/** @type {Map<Finding, Decision>} */
const decisions = new Map(audit.findings.map((finding) => [finding, stored(finding)]));

/** @type {(() => void)[]} */
const listeners = [];

/** @param {Finding} finding */
export function decisionOf(finding) {
  return decisions.get(finding) ?? null;
}

/**
 * Pick the findings with this decision. Null picks those that are not decided yet.
 * @param {Finding[]} findings
 * @param {Decision} decision
 */
export function having(findings, decision) {
  return findings.filter((finding) => decisionOf(finding) === decision);
}

/**
 * @param {Finding[]} findings
 * @param {Decision} decision
 */
export function decide(findings, decision) {
  for (const finding of findings) decisions.set(finding, decision);
  try {
    for (const finding of findings) {
      if (decision) localStorage.setItem(keyOf(finding), decision);
      else localStorage.removeItem(keyOf(finding));
    }
  } catch {
    byId("forgetful").hidden = false;
  }
  for (const listener of listeners) listener();
}

/**
 * Call a function now, and after every decision.
 * @param {() => void} listener
 */
export function follow(listener) {
  listeners.push(listener);
  listener();
}

/**
 * Name a finding by its file's content too, so that a new file never inherits a decision.
 * @param {Finding} finding
 */
function keyOf({ row }) {
  return JSON.stringify(["openset audit", row.issue, row.path, row.sha256, row.related]);
}

/**
 * @param {Finding} finding
 * @returns {Decision}
 */
function stored(finding) {
  try {
    const value = localStorage.getItem(keyOf(finding));
    return value === "accepted" || value === "rejected" ? value : null;
  } catch {
    return null; // the user is told at the first decision
  }
}
