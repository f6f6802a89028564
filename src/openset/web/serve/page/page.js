const PATIENCE = 60; // seconds for one file, and one more for each 50 kB of it
const COLUMNS = JSON.parse($("summary").dataset.columns);
const entries = []; // each has a file, its card, and its row once that has come
let working = false;

// A header holds bytes, so the key goes as UTF-8.
const keyBytes = () => String.fromCharCode(...new TextEncoder().encode($("key").value.trim()));

async function refusalOf(response) {
  if (response.status === 401) {
    $("keyed").hidden = false;
    return $("key").value ? "The API key is wrong. Type it again above." : "Type the API key above.";
  }
  const detail = await response.json().then((answer) => answer.detail, () => null);
  return typeof detail === "string" ? detail : `Something between here and the server answered with error ${response.status}.`;
}

// Gives the server's row. A `general` error is none of the file's doing, so the rest would share it.
async function rowFor(file) {
  const body = new FormData();
  body.append("files", file);
  const signal = AbortSignal.timeout(1000 * Math.ceil(PATIENCE + file.size / 50_000));
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    return { error: "This file cannot be opened. It may have been moved." };
  }
  try {
    const options = { method: "POST", body, signal, headers: { "X-API-Key": keyBytes() } };
    const response = await fetch("predict?pictures=true", options);
    if (!response.ok) return { error: await refusalOf(response), general: ![413, 422].includes(response.status) };
    const [row, ...more] = await response.json();
    const warning = response.headers.get("Openset-Warning");
    Object.assign($("drift"), { hidden: !warning, textContent: `${warning}.` });
    $("model").textContent = decodeURIComponent(response.headers.get("Openset-Model"));
    document.title = `${$("model").textContent} · openset`;
    return Object.assign(row, { more });
  } catch (error) {
    const cause = {
      TimeoutError: "The server did not answer in time.",
      SyntaxError: "The answer did not come from openset. A proxy or a sign-in page may be in the way.",
    };
    return { error: cause[error.name] ?? "The server cannot be reached. Check that it is running.", general: true };
  }
}

function wordsFor(row) {
  const { noun } = $("model").dataset;
  const defects = row.region_count && `${counted(row.region_count, "place")} marked, the largest of ${count(row.largest_area)} pixels`;
  const differs = row.view.classes > 1 ? `like none of the known classes; nearest to ${row.closest_class}` : `differs from the ${row.closest_class} ${noun}s`;
  return [row.is_unknown && differs, row.reason, defects, strangeness(row.p_value, row.view.leastP)].filter(Boolean);
}

function draw(entry) {
  const { card, file, row } = entry;
  const verdict = !row ? "waiting" : row.error ? "no answer" : row.is_unknown ? "unknown" : `${row.label}`;
  const lines = !row ? [] : row.error ? [row.error] : wordsFor(row);
  const more = row?.view;
  const picture = more?.picture && { ...more, src: jpeg(more.picture), name: file.name };
  const examples = more?.example ? [{ src: jpeg(more.example), name: "The closest known example", label: `${row.closest_class}` }] : [];
  const open = () =>
    view({ ...picture, verdict, unknown: row.is_unknown, words: lines.join("; "), figures: figuresOf(row.novelty, row.p_value), examples });
  card.className = `box row answer${row?.is_unknown ? " unknown" : !row || row.error ? " failed" : ""}`;
  card.replaceChildren(
    picture ? enlarging(picture, open) : "",
    html("div", {}, html("div", { class: "verdict" }, verdict), html("div", { class: "faint" }, html("b", {}, file.name)),
      ...lines.map((line) => html("div", { class: "faint sentence" }, line)),
      row?.error && html("button", { onclick: () => retry([entry]) }, "Try again")),
    ...examples.map((each) => html("figure", {}, shown(each), html("figcaption", { class: "faint" }, "most like"))));
}

function total() {
  const having = (test) => entries.filter(({ row }) => test(row)).length;
  const parts = { known: (row) => row?.is_unknown === false, unknown: (row) => row?.is_unknown, failed: (row) => row?.error, waiting: (row) => !row };
  const words = Object.entries(parts).flatMap(([name, test]) => (having(test) ? [`${count(having(test))} ${name}`] : []));
  $("total").textContent = `${counted(entries.length, "file")}: ${words.join(", ")}`;
  $("summary").hidden = !entries.length;
  $("retry").hidden = !having(parts.failed);
}

async function work() {
  total();
  if (working) return;
  working = true;
  for (let entry; (entry = entries.find(({ row }) => !row)); total()) {
    const row = await rowFor(entry.file);
    if (row.more?.length) spread(entry, row);
    for (const each of row.general ? entries.filter((other) => !other.row) : [entry]) draw(Object.assign(each, { row }));
  }
  working = false;
}

// A table has a row for each of its samples.
function spread(entry, row) {
  entry.file = { name: row.path };
  const added = row.more.map((each) => ({ file: { name: each.path }, card: html("article", {}), row: each }));
  for (const each of added.reverse()) draw(each), entry.card.after(each.card);
  entries.splice(entries.indexOf(entry), 1, entry, ...added.reverse());
}

function retry(some) {
  for (const entry of some) draw(Object.assign(entry, { row: null }));
  work();
}

function judge(files) {
  const added = files.map((file) => ({ file, card: html("article", {}) }));
  entries.push(...added);
  $("answers").prepend(...added.map(({ card }) => card));
  retry(added);
}

async function filesUnder(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, found] = [entry.createReader(), []];
  for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    for (const each of some) if (!each.name.startsWith(".")) found.push(...(await filesUnder(each)));
  }
  return found;
}

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${/^'*\s*[=+\-@]/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`; // or a spreadsheet would run it
}

$("save").onclick = () => {
  const rows = entries.map(({ file, row }) => COLUMNS.map((name) => cell({ ...(row ?? { error: "not judged yet" }), path: file.name }[name])));
  download("verdicts.csv", new Blob([COLUMNS, ...rows].map((row) => `${row.join(",")}\r\n`), { type: "text/csv" }));
};
$("retry").onclick = () => retry(entries.filter(({ row }) => row?.error));
$("files").onchange = () => (judge([...$("files").files]), ($("files").value = ""));
ondragover = ondragleave = ondrop = async (event) => {
  event.preventDefault();
  $("drop").classList.toggle("over", event.type === "dragover");
  if (event.type !== "drop") return;
  const dropped = [...event.dataTransfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  for (const [entry, file] of dropped) {
    if (file) judge(entry?.isDirectory ? await filesUnder(entry).catch(() => [file]) : [file]);
  }
};
