// Saying what files are, by mouse or keyboard, in the grid or in the large view.
const MOST_BUTTONS = 9;

function choices() {
  const { classes } = project;
  const only = classes.length === 1;
  return [
    ...classes.slice(0, MOST_BUTTONS).map((name, at) => [`${at + 1}`, only && inspecting() ? `Fine (${name})` : name, () => answer(name)]),
    ["U", inspecting() ? "Faulty" : "None of these", () => answer(UNKNOWN)],
    ["N", classes.length > MOST_BUTTONS ? "Another group…" : "New group…", nameGroup],
    ["Del", "Leave out", () => answer(null)],
  ];
}

const answers = (more = "") => html("div", { class: `row answers ${more}` },
  ...choices().map(([key, words, onclick]) => html("button", { class: "clipped", title: words, onclick }, html("kbd", {}, key), words)));

// It applies to the file in the large view, or else to those chosen, or else to the current one.
async function answer(label) {
  const large = $("viewer").open;
  const files = large || !chosen.size ? listed.slice(current, current + 1) : [...chosen];
  if (!files.length) return;
  if (!large) chosen.clear();
  // Step on at once, so that the next key is about the next file however slow the server is.
  const leaving = label === null || !["answered", `group/${label}`].includes(place) && !(place === "examples" && label === UNKNOWN);
  if (leaving) showFiles(listed.filter((file) => !files.includes(file)));
  else if (large) moveBy(1);
  if (large) listed.length ? enlarge(current) : $("viewer").close();
  else $("grid").focus();
  await act(label === null ? { kind: "forget", files } : { kind: "label", files, labels: [label] });
  if (trouble) drawPlaces();
}

function nameGroup() {
  askName("Which group?", "Type a new name, or choose a group that it knows.", "", answer);
}

async function enlarge(at) {
  const file = listed[(current = at)];
  if (file === undefined) return;
  const { near = [], ...marks } = await asked(`detail/${file}`).catch(() => ({}));
  if (listed[current] !== file) return;
  const { scores, scale, names, labels, errors, doubts } = project;
  const [novelty, p, closest] = scores[file] ?? [];
  const nearest = labelOf(file) === UNKNOWN && project.classes.length > 1 ? `; nearest to ${closest}` : "";
  const step = (by, words) => html("button", { onclick: () => (moveBy(by), enlarge(current)) }, words);
  view({
    ...marks,
    src: `large/${file}`,
    name: names[file],
    verdict: caption(file)[0],
    unknown: labelOf(file) === UNKNOWN,
    words: errors[file] ?? doubts[file]?.[0] ?? (file in labels ? "one of the examples" : p && strangeness(p, scale.leastP) + nearest),
    figures: p && figuresOf(novelty, p),
    examples: near.map((other) => ({ src: `small/${other}`, name: names[other], label: labels[other] })),
    controls: html("div", {}, html("div", { class: "row head" }, step(-1, "← Previous"),
      html("span", { class: "faint" }, `${count(at + 1)} of ${count(listed.length)}`), step(1, "Next →")), answers()),
  });
  $("viewer").focus();
}

$("viewer").onclose = () => $("grid").focus();
$("viewer").tabIndex = -1;

onkeydown = (event) => {
  const { key, shiftKey, target } = event;
  if ($("dialog").open || target.matches("input:not([type=checkbox])") || event.altKey) return;
  const large = $("viewer").open;
  const inGrid = target === $("grid") || target === document.body;
  const { columns } = layout();
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -Infinity, End: Infinity }[key];
  let run;
  if (event.ctrlKey || event.metaKey) {
    run = { z: () => send(shiftKey ? "redo" : "undo", {}), y: () => send("redo", {}), a: chooseAll }[key.toLowerCase()];
  } else if ($("desk").hidden) {
    return;
  } else if (steps) {
    run = () => (large ? (moveBy(Math.sign(steps)), enlarge(current)) : ($("grid").focus(), moveBy(steps, shiftKey)));
  } else if (inGrid && !large && listed.length && [" ", "Enter", "Escape"].includes(key)) {
    run = { " ": () => choose(current), Enter: () => enlarge(current), Escape: () => (chosen.clear(), drawChosen()) }[key];
  } else if (large || chosen.size || target.matches("#grid:focus-visible")) {
    const name = { Delete: "Del", Backspace: "Del" }[key] ?? key.toUpperCase();
    run = choices().find(([own]) => own === name)?.[2];
  }
  if (run) event.preventDefault(), run();
};
