// A grid that holds only the tiles in sight, so that its size does not matter.
const [LEAST_WIDTH, GAP, CAPTION] = [142, 10, 38];
const chosen = new Set();
const tiles = new Map(); // by file
let listed = [];
let [current, anchor] = [0, 0]; // places in the list

function layout() {
  const columns = Math.max(1, Math.floor(($("tiles").clientWidth + GAP) / (LEAST_WIDTH + GAP)));
  const step = ($("tiles").clientWidth + GAP) / columns;
  return { columns, step, height: step + CAPTION };
}

function showFiles(files) {
  const [there, inHand] = [new Set(files), listed[current]];
  listed = files;
  for (const file of chosen) if (!there.has(file)) chosen.delete(file);
  current = there.has(inHand) && (chosen.size || $("viewer").open) ? files.indexOf(inHand) : Math.max(0, Math.min(current, files.length - 1));
  $("empty").textContent = files.length || now.busy ? "" : "Nothing here.";
  drawChosen();
}

function caption(file) {
  const { errors, doubts, labels, names, checked } = project;
  const name = names[file].split(/[\\/]/).at(-1);
  if (errors[file]) return [name, errors[file]];
  if (doubts[file]) return [labels[file], doubts[file][0]];
  const label = labelOf(file);
  return [label === undefined ? (checked.length && now.busy ? "…" : "left out") : wordFor(label), name];
}

function drawTiles() {
  const { columns, step, height } = layout();
  $("tiles").style.height = `${Math.ceil(listed.length / columns) * height}px`;
  const first = Math.max(0, Math.floor($("grid").scrollTop / height) - 1) * columns;
  const inSight = $("desk").hidden ? [] : listed.slice(first, first + (Math.ceil($("grid").clientHeight / height) + 3) * columns);
  for (const [file, tile] of tiles) {
    if (inSight.includes(file)) continue;
    tile.firstChild.removeAttribute("src"); // or it would go on loading
    tile.remove();
    tiles.delete(file);
  }
  inSight.forEach((file, offset) => {
    if (!tiles.has(file)) {
      const image = html("img", { alt: "", draggable: false, ...(!project.errors[file] && { src: `small/${file}` }) });
      const lines = [html("div", { class: "verdict clipped" }), html("div", { class: "faint clipped" })];
      tiles.set(file, html("div", { role: "option", id: `file-${file}`, "data-file": file }, image, ...lines, html("button", { tabindex: -1 }, "Enlarge")));
      $("tiles").append(tiles.get(file));
    }
    const [tile, at, words] = [tiles.get(file), first + offset, caption(file)];
    tile.className = `tile${labelOf(file) === UNKNOWN ? " unknown" : ""}${at === current ? " current" : ""}`;
    tile.style.cssText = `width: ${step - GAP}px; left: ${(at % columns) * step}px; top: ${Math.floor(at / columns) * height}px`;
    tile.setAttribute("aria-selected", chosen.has(file));
    tile.title = `${project.names[file]}\n${words.join(": ")}`;
    words.forEach((text, line) => (tile.children[line + 1].textContent = text));
  });
  $("grid").setAttribute("aria-activedescendant", `file-${listed[current]}`);
}

function drawChosen() {
  const all = html("button", { onclick: chooseAll }, "Choose all");
  const none = html("button", { onclick: () => (chosen.clear(), drawChosen()) }, "Clear");
  const help = "Click pictures to choose them; Shift takes all between. Arrows move, Space chooses, Enter enlarges.";
  $("bottom").replaceChildren(...(chosen.size
    ? [html("b", {}, chosen.size === 1 ? "This is:" : `These ${count(chosen.size)} are:`), answers("grow"), none]
    : [html("span", { class: "faint grow" }, help), all]));
  drawTiles();
}

function chooseAll() {
  for (const file of listed) chosen.add(file);
  drawChosen();
}

function choose(at, range) {
  current = at;
  if (range) for (const file of listed.slice(Math.min(at, anchor), Math.max(at, anchor) + 1)) chosen.add(file);
  else chosen.delete(listed[(anchor = at)]) || chosen.add(listed[at]);
  drawChosen();
}

function moveBy(steps, range) {
  const { columns, height } = layout();
  const at = Math.max(0, Math.min(listed.length - 1, current + steps));
  const top = Math.floor(at / columns) * height;
  $("grid").scrollTop = Math.min(top, Math.max($("grid").scrollTop, top + height - $("grid").clientHeight + GAP));
  if (range) return choose(at, true);
  current = anchor = at;
  drawTiles();
}

const placeOf = ({ target }) => listed.indexOf(+(target.closest(".tile")?.dataset.file ?? -1));
$("tiles").onclick = (event) => {
  if (placeOf(event) < 0) return;
  event.target.tagName === "BUTTON" ? enlarge(placeOf(event)) : choose(placeOf(event), event.shiftKey);
};
$("tiles").ondblclick = (event) => placeOf(event) < 0 || enlarge(placeOf(event));
$("grid").onscroll = drawTiles;
new ResizeObserver(drawTiles).observe($("grid"));
