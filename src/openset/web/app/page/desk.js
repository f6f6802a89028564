// The working screen: the batches and their lists at the side, and the heading above the grid.

import { byId, fill, html, typedById } from "../../page/dom.js";
import { matches, searchable } from "../../page/search.js";
import { count, UNKNOWN } from "../../page/words.js";
import { askForName } from "./answers.js";
import { act, ask, refresh, send } from "./api.js";
import { askGoodOrFaulty, chooseFolder } from "./chooser.js";
import { firstClick } from "./dialogs.js";
import { grid, showPhotos } from "./grid.js";
import { listsNow } from "./lists.js";
import { EXAMPLES, onChange, own, project, redraw, shownBatch, store } from "./store.js";

/** @typedef {import("./types.js").Batch} Batch */
/** @typedef {import("./lists.js").List} List */

const search = typedById("search", HTMLInputElement);
const follow = typedById("follow", HTMLInputElement);
let drawnFor = ""; // the project, batch, list and search that the grid last showed
/** @type {List | undefined} */
let shownList;

function drawDesk() {
  const overview = project();
  const lists = listsNow();
  const list = lists.find((each) => each.key === store.list) ?? lists[0];
  shownList = list;
  drawBatches();
  fill(byId("lists"), ...lists.map((each) => listButton(each, each === list)));
  drawHead(list);

  const words = searchable(search.value);
  const photos = words
    ? list.photos.filter((photo) => matches(searchable(photo.name), words))
    : list.photos;
  const waiting = shownBatch()?.follows ? `Waiting for ${overview.noun}s…` : "Nothing here.";
  fill(byId("empty"), photos.length === 0 && (words ? "No file has that name." : waiting));
  const place = JSON.stringify([overview.project, overview.batch, list.key, words]);
  showPhotos(photos, place !== drawnFor);
  drawnFor = place;
  const address = new URLSearchParams({ batch: String(overview.batch), list: list.key });
  if (location.hash !== `#${address}`) history.replaceState(null, "", `#${address}`);
}

function drawBatches() {
  const { batches, batch, exampleCount } = project();
  const newestFirst = batches.toReversed();
  const buttons = newestFirst.map((each) =>
    batchButton(each.number, each.title, each.count, aboutBatch(each)),
  );
  fill(byId("batches"), ...buttons);
  fill(byId("examples"), batchButton(EXAMPLES, "What it knows", exampleCount, ""));
  byId("check").classList.toggle(
    "primary",
    batches.every((each) => each.finished),
  );
  fill(byId("outlook"), ...project().outlook.map((line) => html("p", {}, line)));
  byId("outlook").hidden = batch !== EXAMPLES;
}

/** @param {Batch} batch */
function aboutBatch({ started, finished, follows, sortedInto }) {
  const day =
    started && new Date(started).toLocaleString(undefined, { day: "numeric", month: "short" });
  const stages = [sortedInto && `sorted into “${sortedInto}”`, finished && "finished"];
  const stage = stages.find(Boolean) ?? (follows ? "following" : "open");
  return day ? `${day} · ${stage}` : String(stage);
}

/**
 * @param {number} number
 * @param {string} title
 * @param {number} size
 * @param {string} about
 */
function batchButton(number, title, size, about) {
  function show() {
    store.batch = number;
    store.list = "";
    search.value = "";
    refresh();
  }
  const isShown = number === project().batch;
  return html(
    "button",
    { class: "place", "aria-current": isShown, "data-batch": number, onclick: show },
    html("span", { class: "clipped" }, title),
    html("span", { class: "faint size" }, count(size)),
    about && html("span", { class: "faint clipped about" }, about),
  );
}

/**
 * @param {List} list
 * @param {boolean} isShown
 */
function listButton({ key, title, photos, kind }, isShown) {
  function show() {
    store.list = key;
    redraw("photos");
    grid.focus();
  }
  const style = kind?.faulty ? "place faulty" : "place";
  return html(
    "button",
    { class: style, "aria-current": isShown, "data-list": key, onclick: show },
    html("span", { class: "clipped" }, title),
    html("span", { class: "faint size" }, count(photos.length)),
  );
}

/** @param {List} list */
function drawHead({ title, hint, kind }) {
  const { canChangeMethod, method, noun } = project();
  const batch = shownBatch();
  fill(byId("title"), `${batch?.title ?? "What it knows"} · ${title}`);
  fill(byId("lists-title"), batch ? `In “${batch.title}”` : "Its examples");
  fill(byId("hint"), hint);
  byId("rename").hidden = !kind?.answerable || kind.label === UNKNOWN;
  byId("add").hidden = batch !== undefined;
  byId("method").hidden = batch !== undefined || !canChangeMethod;
  fill(byId("method"), method === "patch" ? `Look at whole ${noun}s` : "Look for small defects");
  byId("following").hidden = !batch || batch.finished;
  if (store.sending === 0) follow.checked = batch?.follows ?? false;
  byId("finish").hidden = !batch || batch.finished;
  byId("reopen").hidden = !batch?.finished || batch.sortedInto !== null;
}

function checkFolder() {
  const follows = html("input", { type: "checkbox" });
  chooseFolder({
    title: "Which folder should be checked?",
    words: "Open the folder. Files in the folders inside it are checked too.",
    extra: html(
      "label",
      {},
      follows,
      ` Follow it, and check new ${project().noun}s as they arrive`,
    ),
    use: (folder) => send(own("check"), { folder, follows: follows.checked }),
  });
}

function addFolder() {
  chooseFolder({
    title: "Add to what it knows",
    words: "Open a folder of one kind, or the folder that holds a folder for each.",
    async use(folder) {
      const survey = await ask(own("survey"), { folder });
      askGoodOrFaulty(survey, (choices) => send(own("teach"), { folder, choices }));
    },
  });
}

function rename() {
  const kind = shownList?.kind;
  if (!kind) return;
  askForName({
    title: "Rename or merge",
    words: "If you give a name that is already in use, the two are merged.",
    kind,
    async use(label, faulty) {
      if (!(await act({ do: "rename", old: kind.label, label, faulty }))) return;
      const renamed = project().kinds.find((k) => k.label.toLowerCase() === label.toLowerCase());
      store.list = renamed ? `kind/${renamed.label}` : "";
      redraw("photos");
    },
  });
}

/** Have the working screen drawn, and its buttons work. */
export function setUpDesk() {
  byId("check").onclick = checkFolder;
  byId("add").onclick = addFolder;
  byId("rename").onclick = rename;
  byId("method").onclick = firstClick(() =>
    act({ do: "method", method: project().method === "patch" ? "auto" : "patch" }),
  );
  byId("finish").onclick = firstClick(() => send(own("finish"), { batch: project().batch }));
  byId("reopen").onclick = firstClick(() => act({ do: "reopen", batch: project().batch }));
  follow.onchange = async () => {
    await send(own("follow"), { batch: project().batch, follows: follow.checked });
    redraw("photos");
  };
  search.oninput = () => redraw("photos");
  onChange("photos", drawDesk);
}
