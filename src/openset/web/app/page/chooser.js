// Choosing a folder by its pictures, and saying which of its examples are good and which faulty.

import { byId, html } from "../../page/dom.js";
import { counted } from "../../page/words.js";
import { ask } from "./api.js";
import { dialog, firstClick, showDialog } from "./dialogs.js";

/** @typedef {import("./types.js").Choice} Choice */

/**
 * Why a folder is being chosen: the dialog's words, and what to do with the folder.
 * @typedef {object} Purpose
 * @property {string} title
 * @property {string} words
 * @property {Node} [extra]  A further field, below the folders.
 * @property {(folder: string) => void} use
 */

/** @type {[Choice, string][]} */
const CHOICES = [
  ["good", "Good"],
  ["faulty", "Faulty"],
  ["skip", "Leave out"],
];

/**
 * @param {Purpose} purpose
 * @param {string[]} [steps]  The parts of the path from the root to the folder to show.
 */
export async function chooseFolder(purpose, steps = []) {
  const folder = steps.join("/");
  /** @type {import("./types.js").Listing | null} */
  const listing = await ask("folders", { folder });
  if (!listing) {
    dialog.close();
    return;
  }

  /**
   * @param {string[]} way
   * @param {import("../../page/dom.js").Child[]} content
   */
  function link(way, ...content) {
    const onclick = firstClick(() => chooseFolder(purpose, way));
    return html("button", { type: "button", onclick }, ...content);
  }

  const names = [byId("root").textContent ?? "", ...steps];
  const trail = names.flatMap((name, depth) => [depth && "›", link(steps.slice(0, depth), name)]);
  const folders = listing.folders.map(({ name, previews }) =>
    link([...steps, name], html("span", { class: "clipped grow" }, name), strip(previews)),
  );
  const here = `${counted(listing.folders.length, "folder")} and ${counted(listing.files, "file")}`;
  showDialog({
    title: purpose.title,
    words: purpose.words,
    content: html(
      "div",
      {},
      html("div", { class: "row trail" }, ...trail),
      html("div", { class: "folders" }, ...folders, strip(listing.previews, "here")),
      html("p", { class: "faint" }, `Here: ${here} that the app can read.`),
      purpose.extra,
    ),
    endings: [{ words: `Use “${names.at(-1)}”`, run: () => purpose.use(folder), primary: true }],
  });
}

/**
 * Ask "good or faulty?" of each subfolder, wherever it could be either.
 * @param {import("./types.js").Survey | null} survey  Null if the folder was refused.
 * @param {(choices: Record<string, Choice>) => void} learn
 */
export function askGoodOrFaulty(survey, learn) {
  if (!survey) return;
  if (!survey.mustAsk) {
    learn({});
    return;
  }
  /** @type {Map<string, Choice>} */
  const choices = new Map();
  const rows = survey.groups.map(({ name, count, suggested, previews }, place) => {
    if (suggested) choices.set(name, suggested);
    const options = CHOICES.map(([choice, words]) => {
      const input = html("input", {
        type: "radio",
        name: `group-${place}`,
        required: "",
        checked: choice === suggested ? "" : undefined,
        onchange: () => choices.set(name, choice),
      });
      return html("label", {}, input, words);
    });
    const title = html("b", { class: "clipped" }, name);
    const about = html("span", { class: "grow" }, title, counted(count, "file"));
    const answers = html("span", { class: "row choices" }, ...options);
    const attributes = { class: "row group", role: "radiogroup", "aria-label": name };
    return html("div", attributes, strip(previews), about, answers);
  });
  showDialog({
    title: "Good or faulty?",
    words: "Whatever is like the good ones will pass. A faulty folder gives its name to the fault.",
    content: html("div", { class: "groups" }, ...rows),
    endings: [
      { words: "Learn these", run: () => learn(Object.fromEntries(choices)), primary: true },
    ],
  });
}

/**
 * Make a row of preview pictures.
 * @param {string[]} previews
 * @param {string} [place]
 */
function strip(previews, place = "") {
  const images = previews.map((address) =>
    html("img", { src: `preview/${address}`, alt: "", loading: "lazy" }),
  );
  return html("span", { class: `strip ${place}` }, ...images);
}
