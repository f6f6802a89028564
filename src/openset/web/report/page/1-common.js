// The files of this folder are joined in order into one script. Rows are numbered strangest first.
const data = JSON.parse($("data").textContent);
const { classes, names, novelty, pValues, closest, scale, labelled } = data;
const rows = names.map((_, row) => row);
let { rate } = data; // of false alarms, as the slider stands
const redraws = [];

const isUnknown = (row) => isFlagged(pValues[row], rate, scale);

function example(number) {
  const [name, label, picture] = data.examples[number];
  return { src: picture && jpeg(picture), name, label: classes[label] };
}

function card(row) {
  const { small, large, map, reason, near = [] } = data.details[row] ?? {};
  const name = classes[closest[row]];
  const picture = { src: jpeg(small), name: names[row], map, threshold: thresholdAt(rate, scale, closest[row]) };
  const examples = near.map(example).filter((each) => each.src);
  const truth = labelled && (labelled.folders[labelled.truth[row]] ?? "unknown");
  const about = {
    verdict: isUnknown(row) ? "unknown" : name,
    unknown: isUnknown(row),
    words: strangeness(pValues[row], scale.leastP),
    figures: figuresOf(novelty[row], pValues[row]),
  };
  const open = () => view({ ...picture, ...about, src: jpeg(large ?? small), examples });
  return html("article", { class: `box card${isUnknown(row) ? " unknown" : ""}` },
    html("div", { class: "row head" },
      html("span", { class: "verdict" }, about.verdict),
      html("span", { class: "faint", title: about.figures }, about.words)),
    reason && isUnknown(row) && html("div", {}, reason),
    html("div", { class: "row" },
      small && map && enlarging({ ...picture, map: null }, open),
      small && enlarging(picture, open),
      ...examples.slice(0, map ? 1 : 3).map((each) =>
        html("figure", {}, shown(each), html("figcaption", { class: "faint clipped" }, each.label))),
      !examples.length && near.length && html("div", { class: "faint" }, `Like ${example(near[0]).name}`)),
    html("div", { class: "faint", style: "margin-top: 6px" }, html("b", {}, names[row])),
    html("div", { class: "faint" },
      classes.length > 1 && (isUnknown(row) ? `nearest to ${name}` : `${data.confidence[row]}% sure of the class`),
      truth && `${classes.length > 1 ? " · " : ""}truly ${truth}`));
}
