// The audit's page: the counts, the findings of each issue, and saving the accepted ones.

import { csvFile } from "../../page/csv.js";
import { byId, download, fill, html, typedById } from "../../page/dom.js";
import { count, counted } from "../../page/words.js";
import { audit, WORDING } from "./data.js";
import { follow, having } from "./decisions.js";
import { sectionOf } from "./section.js";

/** @typedef {import("./data.js").Issue} Issue */

/**
 * Give an issue's count, or say why it was not checked.
 * @param {Issue} issue
 */
function countOf(issue) {
  const title = WORDING[issue].title.toLowerCase();
  const why = audit.notChecked[issue];
  if (why) {
    const attributes = { class: "figure faint unchecked" };
    return html("span", attributes, html("b", {}, "Not checked"), `${title}: ${why}`);
  }
  const number = audit.counts[issue] ?? 0;
  const attributes = { class: "figure faint", href: number > 0 ? `#${issue}` : undefined };
  return html("a", attributes, html("b", {}, count(number)), title);
}

function save() {
  const rows = having(audit.findings, "accepted").map((finding) => finding.row);
  download(audit.fileName, csvFile(audit.columns, rows));
  if (!audit.canApply) return;
  fill(
    byId("next"),
    `To move the files, put ${audit.fileName} in the folder where you ran the audit, and run `,
    html("code", {}, audit.command),
    " there. Nothing is deleted, and it can be undone.",
  );
  byId("next").hidden = false;
}

byId("about").textContent =
  `${counted(audit.total, audit.noun)}. The surest findings of each kind come first. ` +
  "This page changes no file.";

for (const issue of /** @type {Issue[]} */ (Object.keys(WORDING))) {
  byId("counts").append(countOf(issue));
  const findings = audit.findings.filter(({ row }) => row.issue === issue);
  if (findings.length > 0) byId("issues").append(sectionOf(issue, findings));
}

const saveButton = typedById("save", HTMLButtonElement);
saveButton.textContent = `Save ${audit.fileName}`;
saveButton.onclick = save;
byId("bar").hidden = audit.findings.length === 0;
follow(() => {
  const accepted = having(audit.findings, "accepted").length;
  const rejected = having(audit.findings, "rejected").length;
  const open = audit.findings.length - accepted - rejected;
  byId("tally").textContent =
    `${count(accepted)} accepted, ${count(rejected)} rejected, ${count(open)} to review`;
  saveButton.disabled = accepted === 0;
});
