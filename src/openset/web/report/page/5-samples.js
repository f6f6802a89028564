const FIRST_SHOWN = 12;
let shown = FIRST_SHOWN;

function samples() {
  const words = $("search").value.toLowerCase();
  const choice = $("filter").selectedIndex; // all, unknown, known, then each class
  const fits = (row) =>
    choice === 0 || (isUnknown(row) ? choice === 1 : choice === 2 || choice === 3 + closest[row]);
  const matching = rows.filter((row) => fits(row) && names[row].toLowerCase().includes(words));
  $("samples").replaceChildren(...matching.slice(0, shown).map(card));
  $("matches").textContent = `${count(Math.min(shown, matching.length))} of ${count(matching.length)}`;
  $("more").hidden = shown >= matching.length;
}

function counts() {
  const figure = (value, words, colour = "ink") =>
    html("div", { class: "figure faint" }, html("b", { style: `color: var(--${colour})` }, value), words);
  const unknown = rows.filter(isUnknown).length;
  const shares = labelled ? flaggedShares() : [];
  $("counts").replaceChildren(
    figure(count(rows.length - unknown), "known", "known"),
    figure(count(unknown), `unknown (${percent(unknown / rows.length || 0)})`, "unknown"),
    ...["false alarms", "unknowns caught"].flatMap((words, at) =>
      shares[at] >= 0 ? [figure(percent(shares[at]), words)] : []),
    data.errorCount ? figure(count(data.errorCount), "unreadable") : "");
}

function redraw(rate) {
  const least = 1 / (calibration.length + 1);
  $("asked").textContent = percent(rate);
  $("floor").textContent = rate && rate < least ? `this model cannot go under ${percent(least)}` : "";
  for (const draw of [counts, samples, ...redraws]) draw();
}

$("rate").max = Math.max(50, 100 * data.rate);
$("rate").value = 100 * data.rate;
$("rate").oninput = () => {
  const thousandths = Math.round(10 * $("rate").value); // whole counts, as in predict
  rank = thousandths && Math.max(1, Math.floor((thousandths * (calibration.length + 1)) / 1000));
  redraw(thousandths / 1000);
};
$("filter").append(...["All", "Unknown", "Known", ...classes].map((name) => html("option", {}, name)));
$("search").oninput = $("filter").onchange = () => ((shown = FIRST_SHOWN), samples());
$("more").onclick = () => ((shown += 4 * FIRST_SHOWN), samples());

const pictured = Object.keys(data.details).length;
$("about").textContent = `${count(rows.length + data.errorCount)} ${data.noun}${rows.length + data.errorCount === 1 ? "" : "s"}` +
  `${data.folder && ` in ${data.folder}`}, against ${count(classes.length)} known class${classes.length > 1 ? "es" : ""}.`;
$("pictured").textContent = `Each ${data.noun === "graph" ? "graph's call matrix" : "image"} stands beside its closest known examples.` +
  (pictured < rows.length ? ` ${count(pictured)} have pictures: the strangest, and a draw of the rest.` : "");
$("errors").hidden = !data.errorCount;
$("errors").querySelector("table").append(
  ...data.errors.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell)))),
  data.errorCount > data.errors.length ? `and ${count(data.errorCount - data.errors.length)} more` : "");
redraw(data.rate);
