// The server's page: it sends the files that it is given one at a time, and keeps their results.

import { csvFile } from "../../page/csv.js";
import { byId, download, embedded, fill, typedById } from "../../page/dom.js";
import { startChoosing } from "./choosing.js";
import { drawList } from "./list.js";
import { judge, tryKey } from "./server.js";
import { forget, store, storedUploads } from "./storage.js";
import { resultsOf } from "./uploads.js";

/** @typedef {import("./uploads.js").Upload} Upload */

const keyField = typedById("key", HTMLInputElement);

/** @type {Upload[]} In the order in which they were given. */
let uploads = [];

/** @type {Upload[]} The uploads that Clear removed, which Undo brings back. */
let cleared = [];

let isWorking = false;

function draw() {
  drawList(uploads, retry);
  byId("cleared").hidden = cleared.length === 0;
}

function warnOfStorage() {
  byId("not-kept").hidden = false;
}

/** @param {import("./choosing.js").Chosen[]} chosen */
function add(chosen) {
  const time = Date.now();
  const batch = crypto.getRandomValues(new Uint32Array(2)).join("-");
  const added = chosen.map((each, place) => ({ ...each, id: `${batch}-${place}`, time, place }));

  // If a reload lost a file before it was checked, choosing it again replaces the card for that.
  const paths = new Set(chosen.map(({ path }) => path));
  /** @param {Upload} upload */
  const isReplaced = ({ rows, file, path }) => !rows && !file && paths.has(path);
  forget(uploads.filter(isReplaced)).catch(warnOfStorage);
  uploads = [...uploads.filter((upload) => !isReplaced(upload)), ...added];
  cleared = [];
  store(added).catch(warnOfStorage);
  work();
}

/** @param {Upload[]} some */
function retry(some) {
  for (const upload of some) upload.problem = undefined;
  work();
}

/** @param {Upload} upload */
function isWaiting({ file, problem }) {
  return Boolean(file) && !problem;
}

async function work() {
  draw();
  if (isWorking) return;
  isWorking = true;
  for (let next = uploads.find(isWaiting); next?.file; next = uploads.find(isWaiting)) {
    const key = keyField.value.trim();
    const reply = await judge(next.file, next.path, key);
    if ("rows" in reply) accept(next, reply);
    else if (key === keyField.value.trim()) refuse(next, reply); // otherwise the new key is tried
    draw();
  }
  isWorking = false;
}

/**
 * @param {Upload} upload
 * @param {import("./server.js").Answer} answer
 */
function accept(upload, { rows, model, warning }) {
  upload.rows = rows;
  upload.model = model;
  upload.file = undefined;
  if (uploads.includes(upload)) store([upload]).catch(warnOfStorage); // unless it was cleared
  if (!model) return;
  fill(byId("model"), model);
  document.title = `${model} · openset`;
  fill(byId("drift"), `${warning}.`);
  byId("drift").hidden = !warning;
}

/**
 * @param {Upload} upload
 * @param {import("./server.js").Refusal} refusal
 */
function refuse(upload, { problem, isOfThisFile, needsKey }) {
  for (const each of isOfThisFile ? [upload] : uploads.filter(isWaiting)) each.problem = problem;
  if (needsKey) {
    byId("keyed").hidden = false;
    keyField.focus();
  }
}

/** @param {SubmitEvent} event */
async function submitKey(event) {
  event.preventDefault();
  retry(uploads.filter(({ file }) => file));
  fill(byId("key-words"), await tryKey(keyField.value.trim()));
}

function clear() {
  cleared = uploads;
  uploads = [];
  forget(cleared).catch(warnOfStorage);
  draw();
}

function undoClear() {
  uploads = cleared;
  cleared = [];
  store(uploads).catch(warnOfStorage);
  work();
}

function save() {
  const rows = uploads
    .flatMap(resultsOf)
    .map(({ verdict, path, error }) => verdict ?? { path, error: error ?? "not checked yet" });
  download("verdicts.csv", csvFile(embedded("columns"), rows));
}

/** @param {Upload[]} stored */
function restore(stored) {
  uploads = [...stored, ...uploads];
  draw();
}

byId("keyed").onsubmit = submitKey;
keyField.oninput = () => fill(byId("key-words"));
byId("clear").onclick = clear;
byId("undo").onclick = undoClear;
byId("save").onclick = save;
storedUploads().then(restore, warnOfStorage);
startChoosing(add);
