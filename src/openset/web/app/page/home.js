// The first screen: starting a project, opening a saved model, and the list of projects.

import { byId, fill, html, typedById } from "../../page/dom.js";
import { ask, send } from "./api.js";
import { askGoodOrFaulty, chooseFolder } from "./chooser.js";
import { nameField, showDialog } from "./dialogs.js";
import { onChange, project, redraw, store } from "./store.js";

/** @typedef {import("./types.js").ListedProject} ListedProject */

const modelFile = typedById("model-file", HTMLInputElement);
let listedFor = ""; // the project and version for which the list was last fetched

async function drawProjects() {
  const { started, project: id, version } = project();
  const wanted = store.atHome || !started ? `${id} ${version}` : "";
  if (wanted === listedFor) return;
  listedFor = wanted;
  if (!wanted) return;
  /** @type {ListedProject[]} */
  const projects = (await ask("projects")) ?? [];
  byId("projects-title").hidden = projects.length === 0;
  fill(byId("projects"), ...projects.map(projectRow));
}

/** @param {ListedProject} listed */
function projectRow(listed) {
  const { id, name, changed } = listed;
  const time = new Date(1000 * changed).toLocaleString(undefined, {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const isOpen = id === project().project && project().started;
  return html(
    "div",
    { class: "box row project" },
    html(
      "span",
      { class: "grow" },
      html("b", { class: "clipped" }, name),
      html("span", { class: "faint" }, `Last changed ${time}`),
    ),
    html("button", { onclick: () => askToRename(listed) }, "Rename…"),
    html("button", { onclick: () => askToDelete(listed) }, "Delete…"),
    html(
      "button",
      { class: "primary", onclick: () => leaveFor(`projects/${id}/open`, {}) },
      isOpen ? "Go on" : "Open",
    ),
  );
}

/** @param {ListedProject} listed */
function askToRename({ id, name }) {
  const input = nameField(name);
  const run = () => send(`projects/${id}/rename`, { name: input.value });
  showDialog({
    title: "Rename the project",
    content: input,
    endings: [{ words: "Rename", run, primary: true }],
  });
  input.select();
}

/** @param {ListedProject} listed */
function askToDelete({ id, name }) {
  showDialog({
    title: `Delete “${name}”?`,
    words:
      "This deletes all that the project was taught, and its copies of the examples. " +
      "It cannot be undone. Your own files stay where they are.",
    endings: [{ words: "Delete the project", run: () => send(`projects/${id}/delete`) }],
  });
}

/**
 * Send a request that opens a project, and then show that project.
 * @param {string} route
 * @param {object} body
 */
async function leaveFor(route, body) {
  if (await send(route, body)) store.atHome = false;
  redraw("photos");
}

/**
 * @param {"kinds" | "parts" | "pile"} way
 * @param {string} title
 * @param {string} words
 */
function offerStart(way, title, words) {
  /** @param {string} folder */
  async function use(folder) {
    if (way === "pile") {
      leaveFor("start", { way, folder });
      return;
    }
    const survey = await ask("survey", { way, folder });
    askGoodOrFaulty(survey, (choices) => leaveFor("start", { way, folder, choices }));
  }
  byId(`from-${way}`).onclick = () => chooseFolder({ title, words, use });
}

/** Have the first screen drawn, and its buttons work. */
export function setUpHome() {
  offerStart(
    "kinds",
    "Where are your examples?",
    "Open the folder that holds one folder for each kind, or the files of one kind.",
  );
  offerStart(
    "parts",
    "Where are the good parts?",
    "Open a folder with photos of at least 20 good parts; 100 are better. " +
      "Folders of faulty parts may lie beside them.",
  );
  offerStart(
    "pile",
    "Where is the pile?",
    "Open the folder. Files in the folders inside it are used too.",
  );
  byId("from-model").onclick = () => modelFile.click();
  modelFile.onchange = async () => {
    const file = modelFile.files?.[0];
    if (file) await leaveFor(`model/${encodeURIComponent(file.name)}`, file);
    modelFile.value = "";
  };
  byId("go-home").onclick = () => {
    store.atHome = !store.atHome;
    redraw("photos");
  };
  onChange("status", drawProjects);
}
