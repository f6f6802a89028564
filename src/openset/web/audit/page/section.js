// All the findings of one issue, as cards.

import { html } from "../../page/dom.js";
import { count, counted } from "../../page/words.js";
import { audit, WORDING } from "./data.js";
import { decide, decisionOf, follow, having } from "./decisions.js";
import { choicesOf, lacksPicture, markChoice, pairOf, verdictOf } from "./finding.js";
import { review } from "./review.js";

/** @typedef {import("./data.js").Finding} Finding */

const CARDS_AT_ONCE = 60;

/**
 * @param {import("./data.js").Issue} issue
 * @param {Finding[]} findings
 */
export function sectionOf(issue, findings) {
  const cards = html("div", { class: "cards" });
  const more = html("button", { class: "more", onclick: showMore });

  function showMore() {
    const start = cards.childElementCount;
    const some = findings.slice(start, start + CARDS_AT_ONCE);
    cards.append(...some.map((_, offset) => cardOf(findings, start + offset)));
    const rest = findings.length - cards.childElementCount;
    more.hidden = rest === 0;
    more.textContent = `Show more (${count(rest)} left)`;
  }

  showMore();
  return html(
    "section",
    { id: issue },
    html("h2", {}, WORDING[issue].title),
    html("p", { class: "faint" }, WORDING[issue].about),
    ...omissions(findings, audit.counts[issue] ?? 0),
    controlsOf(findings),
    cards,
    more,
  );
}

/**
 * Say what the page leaves out.
 * @param {Finding[]} findings
 * @param {number} total
 */
function omissions(findings, total) {
  const notes = [];
  if (total > findings.length) {
    notes.push(
      `This page holds the surest ${count(findings.length)} of ${count(total)}. ` +
        "The audit's table lists them all.",
    );
  }
  const bare = findings.filter(lacksPicture).length;
  if (bare > 0) {
    notes.push(
      `The page had no room for the pictures of ${counted(bare, "finding")}. ` +
        "Deal with the others, and audit again to see them.",
    );
  }
  return notes.map((note) => html("p", { class: "box warning" }, note));
}

/** @param {Finding[]} findings */
function controlsOf(findings) {
  const firstOpen = () => findings.findIndex((finding) => decisionOf(finding) === null);
  const start = () => review(findings, Math.max(0, firstOpen()));
  const acceptAll = html("button", {
    class: "accept-all",
    onclick: () => decide(having(findings, null), "accepted"),
  });
  const clear = html("button", { onclick: () => decide(findings, null) }, "Clear these decisions");
  follow(() => {
    const open = having(findings, null).length;
    const isUntouched = open === findings.length;
    acceptAll.textContent = `Accept ${isUntouched ? "all" : "the other"} ${count(open)}`;
    acceptAll.disabled = open === 0;
    if (open === 0) acceptAll.textContent = "All are decided";
    clear.disabled = isUntouched;
  });
  const oneByOne = html("button", { onclick: start }, "Review one by one");
  return html("div", { class: "row" }, oneByOne, acceptAll, clear);
}

/**
 * @param {Finding[]} findings
 * @param {number} place
 */
function cardOf(findings, place) {
  const finding = findings[place];
  // To press the chosen button again takes the decision back.
  const choices = choicesOf(finding, (decision) =>
    decide([finding], decision === decisionOf(finding) ? null : decision),
  );
  const card = html(
    "article",
    { class: "box finding unknown" },
    verdictOf(finding),
    pairOf(finding, () => review(findings, place)),
    choices,
  );
  follow(() => {
    card.dataset.decision = decisionOf(finding) ?? "";
    markChoice(choices, finding);
  });
  return card;
}
