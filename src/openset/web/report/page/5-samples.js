const FIRST_SHOWN = 12;
let listed = FIRST_SHOWN;

let paths; // as they are searched; made on first use

// A name that was cut short to save room starts with an ellipsis.
const pathOf = (name) => searchable(name.startsWith("…") ? name.slice(1) : data.folder + name);

function errors(words) {
  const found = data.errors.filter(([name]) => matches(pathOf(name), words));
  const rest = !words && data.errorCount - data.errors.length;
  $("errors").hidden = !found.length;
  $("errors").querySelector("table").replaceChildren(
    ...found.slice(0, 500).map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell)))),
    rest || found.length > 500 ? `and ${count(rest + Math.max(0, found.length - 500))} more` : "");
  return words ? found : [];
}

function samples() {
  const words = searchable($("search").value);
  const named = (row) => {
    const path = (paths ??= names.map(pathOf))[row];
    return matches(path, words) || (names[row].startsWith("…") && words.endsWith(path));
  };
  const choice = $("filter").selectedIndex; // all, unknown, known, then each class
  const fits = (row) =>
    choice === 0 || (isUnknown(row) ? choice === 1 : choice === 2 || choice === 3 + closest[row]);
  const matching = rows.filter((row) => fits(row) && (!words || named(row)));
  const unreadable = errors(words).slice(0, listed).map(([name, why]) =>
    html("article", { class: "box" }, html("b", {}, "could not be read"), html("div", { class: "faint" }, `${name}: ${why}`)));
  $("samples").replaceChildren(...matching.slice(0, listed).map(card), ...unreadable);
  $("matches").textContent = `${count(Math.min(listed, matching.length))} of ${count(matching.length)}` +
    (unreadable.length ? `, and ${count(unreadable.length)} unreadable` : "");
  $("more").hidden = listed >= matching.length;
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

function redraw() {
  $("asked").textContent = percent(rate);
  $("floor").textContent = rate && rate < scale.lowest ? `this model cannot go under ${percent(scale.lowest)}` : "";
  for (const draw of [counts, samples, ...redraws]) draw();
}

$("rate").max = Math.max(50, 100 * data.rate);
$("rate").value = 100 * data.rate;
$("rate").oninput = () => {
  rate = $("rate").value / 100;
  redraw();
};
$("filter").append(...["All", "Unknown", "Known", ...classes].map((name) => html("option", {}, name)));
$("search").oninput = $("filter").onchange = () => ((listed = FIRST_SHOWN), samples());
$("more").onclick = () => ((listed += 4 * FIRST_SHOWN), samples());

const pictured = Object.keys(data.details).length;
$("about").textContent = `${count(rows.length + data.errorCount)} ${data.noun}${rows.length + data.errorCount === 1 ? "" : "s"}` +
  `${data.folder && ` in ${data.folder}`}, against ${count(classes.length)} known class${classes.length > 1 ? "es" : ""}.`;
$("pictured").textContent = data.noun === "sample" ? "Each sample names its closest known example." :
  `Each ${data.noun === "graph" ? "graph's call matrix" : "image"} stands beside its closest known examples. Click it to enlarge it.` +
  (pictured < rows.length ? ` ${count(pictured)} have pictures: the strangest, and a draw of the rest.` : "");
if (Object.values(data.details)[0]?.map) $("pictured").append(heatKey());
redraw();
