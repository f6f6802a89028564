// The lists of files that the side bar offers, and the threshold that parts them.
let place = decodeURIComponent(location.hash.slice(1));
let places = new Map();
let rate = 0; // of false alarms, as the slider stands

const inspecting = () => project.method === "patch";
const unknownWord = () => (inspecting() ? "faulty" : UNKNOWN);
const wordFor = (label) => (label === UNKNOWN ? unknownWord() : label);
const flagged = (file) => Boolean(project.scale) && isFlagged(project.scores[file]?.[1], rate, project.scale);

// The user's word on a file, or else the model's.
const labelOf = (file) => project.labels[file] ?? (flagged(file) ? UNKNOWN : project.scores[file]?.[2]);

function listPlaces() {
  const { classes, labels, scores, errors, doubts } = project;
  const readable = (file) => !errors[file];
  const by = (files, key) => Map.groupBy(files.filter(readable), key);
  const examples = by(project.examples, (file) => labels[file]);
  const checked = project.checked.filter(readable).sort((a, b) => (scores[b]?.[0] ?? 0) - (scores[a]?.[0] ?? 0));
  const open = checked.filter((file) => !(file in labels));
  const verdicts = by(open, labelOf);
  const doubted = (aside) => Object.keys(doubts).map(Number).filter((file) => doubts[file][1] === aside);
  const known = [
    ...classes.map((name) => [`group/${name}`, name, examples.get(name), "The most typical come first. Click any that do not belong, and say what they are."]),
    ["examples", `Examples of ${unknownWord()}`, examples.get(UNKNOWN), "It has learned to flag these, and others like them."],
    ["aside", "Set aside", doubted(true), "These were not learned, for the reason under each. If one does belong, click it and say what it is."],
    ["doubts", "Look again", doubted(false), "These were learned, but may be in the wrong group."],
    ["forgotten", "Left out by you", project.forgotten, "Click one and say what it is, to bring it back."],
    ["errors", "Could not be read", [...project.examples, ...project.checked].filter((file, at, all) => errors[file] && all.indexOf(file) === at), "Mend or replace these files, and start the app again."],
  ];
  const fresh = [
    ["new", "All, strangest first", open, "Click to choose, and double-click to enlarge. Correct whatever it got wrong, and it learns from that."],
    ["questions", "Worth answering", project.questions, "Your answers on these would teach it most."],
    ["flagged", inspecting() ? "Faulty" : "Unknown", verdicts.get(UNKNOWN), "These differ from all that it knows."],
    ...classes.map((name) => [`verdict/${name}`, name, verdicts.get(name), `It takes these for ${name}. The least typical come first.`]),
    ["answered", "Answered by you", checked.filter((file) => file in labels), "These count as examples now."],
  ];
  const entries = (list, side) => list.flatMap(([key, title, files, hint]) => (files?.length ? [[key, { side, title, files, hint }]] : []));
  places = new Map([...entries(known, "known"), ...entries(fresh, "new")]);
}

function drawPlaces() {
  listPlaces();
  if (!places.has(place) && !(now.busy && place === "new")) place = places.has("new") ? "new" : [...places.keys()][0];
  for (const side of ["known", "new"]) {
    $(side).replaceChildren(...[...places].filter(([, each]) => each.side === side).map(([key, { title, files }]) =>
      html("button", { class: "place", "aria-current": key === place, "data-place": key, onclick: () => goTo(key) },
        html("span", { class: "clipped" }, title), html("span", { class: "faint" }, count(files.length)))));
  }
  const { title = "", hint = "", side, files = [] } = places.get(place) ?? {};
  $("title").textContent = title;
  $("hint").textContent = hint;
  $("rename").hidden = !place?.startsWith("group/");
  $("threshold").hidden = side !== "new";
  $("check").className = project.checked.length ? "" : "primary";
  const words = searchable($("search").value);
  showFiles(words ? files.filter((file) => matches(searchable(project.names[file]), words)) : files);
  drawThreshold();
}

function goTo(key) {
  place = key;
  history.replaceState(null, "", `#${encodeURIComponent(key.toWellFormed())}`);
  chosen.clear();
  current = anchor = $("grid").scrollTop = 0;
  drawPlaces();
  $("grid").focus();
}

function drawThreshold() {
  const { scale, scores, labels } = project;
  const files = project.checked.filter((file) => scores[file] && !(file in labels));
  if (!scale) return;
  const caught = files.filter(flagged).length;
  const expected = rateInUse(rate, scale);
  const bins = binned(files.map((file) => scores[file][0]), (at) => flagged(files[at]), scale.scores, 40);
  const [x, y] = [(value) => (5 * (value - bins.low)) / bins.width, (value) => 45 - (41 * value) / bins.top];
  $("histogram").replaceChildren(...bars(bins, x, y, thresholdLine(rate, scale)));
  $("catches").replaceChildren(html("b", { style: "color: var(--unknown)" }, `${count(caught)} of ${count(files.length)}`), `are flagged as ${unknownWord()}`);
  $("costs").replaceChildren(html("b", {}, expected ? `about 1 in ${count(Math.round(1 / expected))}` : "none"),
    `${inspecting() ? "good parts" : "ordinary files"} flagged by mistake`, expected === scale.lowest ? "; fewer takes more examples" : "");
}

function drawProject() {
  if (!project.started) return;
  $("rate").value = 100 * project.rate;
  rate = project.rate;
  $("outlook").replaceChildren(...project.outlook.map((line) => html("p", {}, line)));
  drawPlaces();
}

$("rate").oninput = () => ((rate = $("rate").value / 100), drawPlaces());
$("rate").onchange = () => act({ kind: "rate", rate: $("rate").value / 100 });
$("search").oninput = () => ((current = anchor = $("grid").scrollTop = 0), drawPlaces());
