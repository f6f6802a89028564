const MOST_CONFUSED = 24;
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
  const cells = new Map();
  const [totals, wrong] = [0, 1].map(() => Array(folders.length + 1).fill(0));
  for (const row of rows) {
    const key = `${truth[row]} ${answerOf(row)}`;
    cells.set(key, (cells.get(key) ?? 0) + 1);
    totals[truth[row] + 1]++;
    wrong[truth[row] + 1] += truth[row] !== answerOf(row);
  }
  const worst = [...folders.keys()].sort((a, b) => wrong[b + 1] - wrong[a + 1]).slice(0, MOST_CONFUSED);
  const shown = [...worst.sort((a, b) => a - b), -1];
  const head = (label) => {
    const name = folders[label] ?? "unknown";
    return html("th", { class: "clipped", title: name }, name);
  };
  const cell = (actual, answer) => {
    const number = cells.get(`${actual} ${answer}`) ?? 0;
    const strength = number && 8 + (55 * number) / totals[actual + 1];
    const colour = `color-mix(in srgb, var(--${actual === answer ? "known" : "unknown"}) ${strength}%, transparent)`;
    return html("td", { style: `background: ${colour}` }, number && count(number));
  };
  $("confused").textContent = "A row for each true class, a column for each answer." +
    (folders.length > MOST_CONFUSED ? ` The ${MOST_CONFUSED} classes with the most mistakes.` : "");
  $("confusion").replaceChildren(html("table", {},
    html("tr", {}, html("th", {}), ...shown.map(head)),
    ...shown.map((actual) => html("tr", {}, head(actual), ...shown.map((answer) => cell(actual, answer))))));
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
