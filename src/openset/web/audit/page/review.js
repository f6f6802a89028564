// The large view, in which findings are accepted or rejected one after another.

import { fill, html, typedById } from "../../page/dom.js";
import { count } from "../../page/words.js";
import { decide } from "./decisions.js";
import { choicesOf, pairOf, verdictOf } from "./finding.js";

const dialog = typedById("review", HTMLDialogElement);

/**
 * Show one of these findings. A decision leads on to the next, and the last one closes the view.
 * @param {import("./data.js").Finding[]} findings
 * @param {number} place
 */
export function review(findings, place) {
  const finding = findings[place];
  const isLast = place === findings.length - 1;

  /** @param {import("./decisions.js").Decision} decision */
  function choose(decision) {
    decide([finding], decision);
    if (isLast) dialog.close();
    else review(findings, place + 1);
  }

  const previous = html("button", { onclick: () => review(findings, place - 1) }, "← Previous");
  const next = html("button", { onclick: () => review(findings, place + 1) }, "Next →");
  previous.disabled = place === 0;
  next.disabled = isLast;
  const where = html(
    "span",
    { class: "place" },
    `${count(place + 1)} of ${count(findings.length)}`,
  );
  const close = html("button", { onclick: () => dialog.close() }, "Close");
  fill(
    dialog,
    html("div", { class: "row head" }, verdictOf(finding), close),
    pairOf(finding),
    choicesOf(finding, choose),
    html("div", { class: "row head" }, previous, where, next),
    html("p", { class: "faint" }, "Keys: A accepts, R rejects, and ← and → go back and forward."),
  );

  dialog.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    if (key === "arrowleft") previous.click();
    else if (key === "arrowright") next.click();
    else if (key === "a" && !event.repeat) choose("accepted");
    else if (key === "r" && !event.repeat) choose("rejected");
  };
  if (!dialog.open) dialog.showModal();
  dialog.focus();
}
