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
  const bins = binned(novelty, isUnknown, scale.scores, BINS);
  const short = (value) => (Math.abs(value) >= 1000 ? `${value / 1000}k` : `${value}`);
  const span = [bins.low, bins.low + BINS * bins.width];
  const [x, y] = axes($("histogram"), span, bins.top * 1.08, "usual ← novelty → strange", `${data.noun}s`, short, 1);
  $("histogram").append(...bars(bins, x, y, thresholdLine(rate, scale)));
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
if (scale.byClass) $("line-words").textContent = "Each class has a threshold of its own.";
redraws.push(histogram, map);
