const { findings, counts, pictures, total, noun } = JSON.parse($("data").textContent);
const ISSUES = {
  outlier: ["Out of place", "These are unlike all the others. Each stands beside the one that it is most like.", "nearest"],
  label: ["Probably in the wrong class", "These look more like another class than their own."],
  duplicate: ["Copies", "These repeat another file, exactly or nearly. The largest of each set is the one to keep.", "keep"],
  unreadable: ["Could not be read", "These were left out of the audit."],
};

function finding({ path, label, issue, score, related }) {
  const pictureOf = (name) => Object.hasOwn(pictures, name) && pictures[name] && { src: jpeg(pictures[name]), name };
  const [own, other] = [pictureOf(path), ISSUES[issue][2] && pictureOf(related)];
  const verdict = { outlier: "out of place", label: `looks like ${related}`, duplicate: score > 0.9999 ? "copy" : "near-copy", unreadable: "unreadable" }[issue];
  const words = { outlier: `filed as ${label}`, label: `filed as ${label}`, duplicate: `of ${related}`, unreadable: related }[issue];
  const examples = other ? [{ ...other, label: related }] : [];
  return html("article", { class: "box row finding unknown" },
    own && enlarging(own, () => view({ ...own, verdict, words, unknown: true, examples, likeness: "Most like this one" })),
    html("div", {}, html("div", { class: "verdict" }, verdict), html("div", { class: "faint" }, words),
      html("div", { class: "faint" }, html("b", {}, path)),
      issue !== "unreadable" && html("div", { class: "faint" }, `score ${score.toFixed(2)}`)),
    other && html("figure", {}, shown(other), html("figcaption", { class: "faint" }, ISSUES[issue][2])));
}

$("about").textContent = `${counted(total, noun)}. Scores run from 0.5 for a doubtful fault to 1 for a sure one. No file was changed.`;
for (const [issue, [title, words]] of Object.entries(ISSUES)) {
  const own = findings.filter((each) => each.issue === issue);
  $("counts").append(html("a", { class: "figure faint", href: `#${issue}` }, html("b", {}, count(counts[issue] ?? 0)), title.toLowerCase()));
  if (!own.length) continue;
  const rest = counts[issue] > own.length ? ` The table of -o lists all ${count(counts[issue])}.` : "";
  $("issues").append(html("section", { id: issue },
    html("h2", {}, title), html("p", { class: "faint" }, words + rest), html("div", { class: "cards" }, ...own.map(finding))));
}
