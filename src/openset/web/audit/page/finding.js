// The pieces that a finding's card and its large view share.

import { html } from "../../page/dom.js";
import { enlargingButton, jpeg, pictureElement } from "../../page/pictures.js";
import { audit, WORDING } from "./data.js";
import { decisionOf } from "./decisions.js";

/** @typedef {import("./data.js").Finding} Finding */
/** @typedef {import("./decisions.js").Decision} Decision */

/** @param {Finding} finding */
export function verdictOf({ row }) {
  return html("div", { class: "verdict sentence" }, WORDING[row.issue].verdict(row));
}

/**
 * Tell whether the page had no room for one of a finding's pictures.
 * @param {Finding} finding
 */
export function lacksPicture({ row, beside }) {
  return [row.path, beside].some((path) => path !== null && audit.pictures[path] === null);
}

/**
 * Show a finding's file beside the one that it is compared with.
 * @param {Finding} finding
 * @param {() => void} [enlarge]
 */
export function pairOf({ row, beside }, enlarge) {
  const caption = row.label === null ? "This one" : `Filed as ${row.label}`;
  const besideCaption = WORDING[row.issue].beside?.(row);
  return html(
    "div",
    { class: "pair" },
    figureOf(row.path, caption, row.size, enlarge),
    beside && besideCaption && figureOf(beside, besideCaption, row.related_size, enlarge),
  );
}

/**
 * Make the buttons that accept and reject a finding.
 * @param {Finding} finding
 * @param {(decision: Decision) => void} choose
 */
export function choicesOf(finding, choose) {
  /**
   * @param {Decision} decision
   * @param {string} kind
   * @param {string} words
   */
  function button(decision, kind, words) {
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      // The second click of a double click would decide the next finding before it is seen.
      if (event.detail < 2) choose(decision);
    };
    return html("button", { class: kind, "data-decision": decision, onclick }, words);
  }
  const action = WORDING[finding.row.issue].accept(finding.row);
  const choices = html(
    "div",
    { class: "row choices" },
    button("accepted", "accept", audit.canApply ? `Accept: ${action}` : "Accept"),
    button("rejected", "reject", audit.canApply ? "Reject: leave it" : "Reject"),
  );
  markChoice(choices, finding);
  return choices;
}

/**
 * Show a finding's decision on its buttons.
 * @param {HTMLElement} choices
 * @param {Finding} finding
 */
export function markChoice(choices, finding) {
  for (const button of choices.querySelectorAll("button")) {
    button.ariaPressed = String(button.dataset.decision === decisionOf(finding));
  }
}

/**
 * @param {string} path
 * @param {string} caption
 * @param {string | null} size
 * @param {() => void} [enlarge]
 */
function figureOf(path, caption, size, enlarge) {
  const text = Object.hasOwn(audit.pictures, path) ? audit.pictures[path] : undefined;
  const picture = text && { src: jpeg(text), name: path };
  return html(
    "figure",
    {},
    picture && (enlarge ? enlargingButton(picture, enlarge) : pictureElement(picture)),
    text === null && html("p", { class: "faint" }, "The page had no room for this picture."),
    html(
      "figcaption",
      { class: "faint" },
      html("b", {}, caption),
      size && html("div", {}, `${size} px`),
      path,
    ),
  );
}
