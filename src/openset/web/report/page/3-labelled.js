const MOST_CONFUSED = 40;
const answerOf = (row) => (isUnknown(row) ? -1 : labelled.answers[closest[row]]);

// The shares of known and of unknown samples that are flagged; NaN where there are none.
function flaggedShares() {
  const [all, flagged] = [[0, 0], [0, 0]];
  for (const row of rows) {
    all[+(labelled.truth[row] < 0)]++;
    flagged[+(labelled.truth[row] < 0)] += isUnknown(row);
  }
  return all.map((total, side) => flagged[side] / total);
}

function roc() {
  const [x, y] = axes($("roc"), [0, 1], 1, "known samples flagged", "unknowns caught", percent);
  const [alarms, caught] = flaggedShares();
  const points = labelled.roc.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  $("roc").append(
    svg("path", { d: `M${x(0)} ${y(0)}L${x(1)} ${y(1)}`, stroke: "var(--line)" }),
    svg("polyline", { points, fill: "none", stroke: "var(--known)", "stroke-width": 2.5 }),
    svg("circle", { cx: x(alarms), cy: y(caught), r: 6, fill: "var(--unknown)" }));
}

function confusion() {
  const { folders, truth } = labelled;
  const wrong = Array(folders.length).fill(0);
  for (const row of rows) if (truth[row] >= 0) wrong[truth[row]] += truth[row] !== answerOf(row);
  const worst = [...folders.keys()].sort((a, b) => wrong[b] - wrong[a]).slice(0, MOST_CONFUSED).sort((a, b) => a - b);
  const pooled = folders.length > worst.length;
  const heads = [...worst.map((label) => folders[label]), ...(pooled ? ["others"] : []), "unknown"];
  const places = new Map([...worst.map((label, at) => [label, at]), [-1, heads.length - 1]]);
  const cells = heads.map(() => heads.map(() => 0));
  for (const row of rows) cells[places.get(truth[row]) ?? worst.length][places.get(answerOf(row)) ?? worst.length]++;
  const numbered = heads.join("").length > 48; // then columns go by number, so that rows can be named in full
  const numberOf = (at) => numbered && at < worst.length && `${at + 1}`;
  const cell = (line, actual) => (number, answer) => {
    const strength = number && 8 + (55 * number) / line.reduce((a, b) => a + b);
    const colour = `color-mix(in srgb, var(--${actual === answer ? "known" : "unknown"}) ${strength}%, transparent)`;
    const title = `truly ${heads[actual]}, called ${heads[answer]}`;
    return html("td", { style: `background: ${colour}`, title }, number && count(number));
  };
  $("confusion").parentNode.classList.toggle("wide", heads.length > 12);
  $("confused").textContent = "A row for each true class, and a column for each answer in the same order." +
    (pooled ? ` The ${MOST_CONFUSED} classes with the most mistakes stand alone, and the others together.` : "");
  $("confusion").replaceChildren(html("table", {},
    html("tr", {}, html("th", {}), ...heads.map((name, at) => html("th", { title: name }, numberOf(at) || name))),
    ...cells.map((line, at) =>
      html("tr", {}, html("th", {}, numberOf(at) && `${at + 1}. `, heads[at]), ...line.map(cell(line, at))))));
}

function mistakes() {
  const kinds = [
    ["alarms", "Known, but flagged", isUnknown],
    ["misses", "Unknown, but accepted", (row) => !isUnknown(row)],
    ["misnamed", "Known, but given another class", (row) => !isUnknown(row)],
  ];
  const parts = kinds.flatMap(([kind, words, isWrong]) => {
    const wrong = labelled.mistakes[kind].filter(isWrong).slice(0, 6);
    return wrong.length ? [html("h3", {}, words), html("div", { class: "cards" }, ...wrong.map(card))] : [];
  });
  $("mistakes").replaceChildren($("mistakes").firstChild, ...parts);
  $("mistakes").hidden = !parts.length;
}

if (labelled) {
  $("labelled").hidden = false;
  $("figures").textContent = labelled.figures.map(([words, value]) => `${words} ${value.toFixed(3)}`).join(" · ") +
    (labelled.roc ? "" : " The curve needs both known and unknown samples.");
  redraws.push(confusion, mistakes, ...(labelled.roc ? [roc] : []));
}
