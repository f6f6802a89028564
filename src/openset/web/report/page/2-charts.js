const PLOT = { left: 56, right: 540, top: 10, bottom: 262 };
const BINS = 48;
const COLOURS = "3572d4 2f9e57 9a5bd0 d3ac19 1fb6c9 7b8494 e58ad0 97c93d 3b4a9e 8a6d4b".split(" "); // no red
const hue = (label) => `#${COLOURS[label % COLOURS.length]}`;

function ticks(low, high, least = 0) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = Math.max(least, [1, 2, 5, 10].map((n) => n * power).find((n) => (high - low) / n <= 6.5));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => +((first + n) * step).toPrecision(6));
}

// Draws the axes, and returns the functions from values to places.
function axes(chart, [low, high], top, xWords, yWords, format, leastStep) {
  const x = (value) => PLOT.left + ((value - low) / (high - low)) * (PLOT.right - PLOT.left);
  const y = (value) => PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top);
  const middle = { "text-anchor": "middle" };
  chart.replaceChildren(
    ...ticks(0, top, leastStep).flatMap((value) => [
      svg("path", { d: `M${PLOT.left} ${y(value)}H${PLOT.right}`, stroke: "var(--line)" }),
      svg("text", { x: PLOT.left - 5, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]),
    ...ticks(low, high).map((value) => svg("text", { x: x(value), y: 277, ...middle }, format(value))),
    svg("text", { x: 298, y: 296, ...middle }, xWords),
    svg("text", { transform: "translate(10 136) rotate(-90)", ...middle }, yWords));
  return [x, y];
}

function histogram() {
  const low = Math.min(novelty.at(-1) ?? Infinity, calibration[0]);
  const most = Math.max(novelty[Math.floor(rows.length / 200)] ?? -Infinity, calibration.at(-1));
  const width = ((most - low) * 1.02 || 1) / BINS;
  const bin = (value) => Math.min(BINS - 1, Math.floor((value - low) / width));
  const [known, unknown, usual] = [0, 1, 2].map(() => Array(BINS).fill(0));
  for (const row of rows) (isUnknown(row) ? unknown : known)[bin(novelty[row])]++;
  for (const score of calibration) usual[bin(score)]++;
  const top = Math.max(1, ...known.map((n, at) => n + unknown[at]));
  const short = (value) => (Math.abs(value) >= 1000 ? `${value / 1000}k` : `${value}`);
  const [x, y] = axes($("histogram"), [low, low + BINS * width], top * 1.08, "novelty", `${data.noun}s`, short, 1);
  const edge = (at) => x(low + at * width);
  const bar = (at, from, size, fill) =>
    svg("rect", { x: edge(at) + 0.5, width: edge(1) - edge(0) - 1, y: y(from + size), height: y(0) - y(size), fill });
  const scale = top / Math.max(...usual);
  const outline = usual.map((n, at) => `V${y(n * scale)}H${edge(at + 1)}`).join("");
  $("histogram").append(
    ...known.flatMap((n, at) => [bar(at, 0, n, "var(--known)"), bar(at, n, unknown[at], "var(--unknown)")]),
    svg("path", { d: `M${edge(0)} ${y(0)}${outline}`, fill: "none", stroke: "var(--faint)", opacity: 0.7 }));
  if (rank) {
    const d = `M${x(calibration.at(-rank))} ${PLOT.top}V${PLOT.bottom}`;
    $("histogram").append(svg("path", { d, stroke: "var(--ink)", "stroke-width": 1.5, "stroke-dasharray": "5 4" }));
  }
}

function map() {
  const dot = (x, y, style) => svg("circle", { cx: 8 + 544 * x, cy: 8 + 264 * y, ...style });
  const r = data.map.rows.length > 300 ? 2.8 : 4;
  $("map").replaceChildren(
    ...data.map.examples.map(([label, x, y]) => dot(x, y, { r: 5, fill: hue(label), opacity: 0.16 })),
    ...data.map.rows.map(([row, x, y]) =>
      dot(x, y, { r, fill: isUnknown(row) ? "var(--unknown)" : hue(closest[row]), "data-row": row })));
}

$("map").onpointerleave = () => ($("peek").hidden = true);
$("map").onpointermove = ({ target, clientX, clientY }) => {
  if (($("peek").hidden = !target.dataset.row)) return;
  $("peek").replaceChildren(card(+target.dataset.row));
  $("peek").style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - 400))}px`;
  $("peek").style.top = `${Math.min(clientY + 12, innerHeight - 240)}px`;
};
$("legend").append(
  ...[["unknown", "var(--unknown)"], ...classes.slice(0, COLOURS.length).map((name, label) => [name, hue(label)])].map(
    ([name, colour]) => html("span", {}, html("i", { style: `background: ${colour}` }), name)),
  classes.length > COLOURS.length ? `and ${count(classes.length - COLOURS.length)} more` : "");
redraws.push(histogram, map);
