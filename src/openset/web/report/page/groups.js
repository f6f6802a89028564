// Groups of flagged samples that look alike, each with the command that teaches it to the model.

import { byId, fill, html } from "../../page/dom.js";
import { pictureElement } from "../../page/pictures.js";
import { count, counted, percent } from "../../page/words.js";
import { pictureOf } from "./cards.js";
import { hasPicture, rows, run } from "./run.js";

/** @typedef {import("./run.js").Member} Member */

const GROUPS_AT_ONCE = 6;

// A model of one class is there to find faults, so by default a group is taught to it as a fault.
const areFaultsAtFirst = run.inspecting || run.classes.length === 1;

export function startGroups() {
  const mapped = run.map.samples.length;
  byId("grouped").hidden = run.groups.length === 0;
  fill(
    byId("about-groups"),
    `At the rate of ${percent(run.rate)}`,
    mapped < rows.length && `, among the ${count(mapped)} on the map`,
    `. A large group may be ${areFaultsAtFirst ? "one kind of fault" : "a new class"}. `,
    run.addCommand &&
      "To teach a group to the model, click any that do not belong in it, and run its command in " +
        "the folder where this report was made.",
  );
  byId("more-groups").onclick = showMore;
  showMore();
}

function showMore() {
  const list = byId("groups");
  const shown = list.children.length;
  const next = run.groups.slice(shown, shown + GROUPS_AT_ONCE);
  list.append(...next.map((members, place) => groupBox(members, shown + place + 1)));
  byId("more-groups").hidden = list.children.length >= run.groups.length;
}

/**
 * @param {Member[]} members
 * @param {number} number
 */
function groupBox(members, number) {
  const leftOut = new Set();
  const { controls, update } = commandControls(`new-${number}`, () =>
    members.filter((member) => !leftOut.has(member)),
  );
  const buttons = members.map((member) => {
    const face = hasPicture(member.row)
      ? pictureElement({ ...pictureOf(member.row, "small"), map: null })
      : run.names[member.row];
    const button = html("button", { "aria-pressed": true }, face);
    button.onclick = () => {
      if (leftOut.has(member)) leftOut.delete(member);
      else leftOut.add(member);
      button.ariaPressed = String(!leftOut.has(member));
      update();
    };
    return button;
  });
  return html(
    "div",
    { class: "box group" },
    html("h3", {}, `Group ${number}: ${counted(members.length, run.noun)}`),
    html("div", { class: "row members" }, ...buttons),
    run.addCommand && controls,
  );
}

/**
 * Make the controls that say what a group is, and the command that follows them.
 * @param {string} defaultClass  The name of a new class until another is typed.
 * @param {() => Member[]} chosenMembers
 */
function commandControls(defaultClass, chosenMembers) {
  const kind = html(
    "select",
    { "aria-label": "What they are", autocomplete: "off", onchange: update },
    html("option", { value: "fault" }, "A fault to flag"),
    html("option", { value: "class" }, "A class to accept"),
  );
  kind.value = areFaultsAtFirst ? "fault" : "class";
  const name = html("input", { type: "text", autocomplete: "off", oninput: update });
  const command = html("code", { class: "clipped" });
  const copy = html("button", { onclick: copyCommand }, "Copy");

  function update() {
    const isFault = kind.value === "fault";
    name.ariaLabel = isFault ? "Name of the fault" : "Name of the class";
    name.placeholder = isFault ? "Name of the fault (optional)" : defaultClass;
    const label = name.value.trim() || (isFault ? "" : defaultClass);
    const files = chosenMembers().map(({ word }) => word);
    const words = [run.addCommand];
    if (isFault) words.push("--unknown");
    if (label) words.push("--label", quoted(label));
    fill(command, files.length > 0 ? [...words, ...files].join(" ") : "None is chosen.");
    fill(copy, "Copy");
    copy.disabled = files.length === 0;
  }

  /** Where the page may not use the clipboard, the command is left selected for copying by hand. */
  function copyCommand() {
    getSelection()?.selectAllChildren(command);
    navigator.clipboard?.writeText(command.textContent ?? "").then(
      () => fill(copy, "Copied"),
      () => fill(copy, "Selected"),
    );
  }

  update();
  const controls = html("div", { class: "row" }, !run.inspecting && kind, name, command, copy);
  return { controls, update };
}

/**
 * Quote a name as base/shell.py quotes the paths.
 * @param {string} text
 */
function quoted(text) {
  if (/^[\w-]+$/.test(text)) return text;
  if (!run.onWindows) return `'${text.replaceAll("'", "'\\''")}'`;
  const inert = text.replace(/[`\u201c-\u201e]|\$(?!\\)/g, "`$&");
  const escaped = inert.replace(/\\+(?="|$)/g, "$&$&");
  return `"${escaped.replaceAll('"', '""')}"`;
}
