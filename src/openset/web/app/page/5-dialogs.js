// Choosing a folder, naming a group, and taking the results away.
function dialog(title, words, content, ...buttons) {
  const close = () => $("dialog").close();
  const ending = buttons.map(([text, run], at) =>
    html("button", { class: at ? "" : "primary", type: at ? "button" : "submit", onclick: (event) => (event.preventDefault(), close(), run()) }, text));
  $("dialog").replaceChildren(html("form", {}, html("h2", {}, title), html("p", { class: "faint" }, words), content,
    html("div", { class: "row ending" }, html("button", { type: "button", onclick: close }, "Cancel"), ...ending.reverse())));
  if (!$("dialog").open) $("dialog").showModal();
}

function askName(title, words, value, then) {
  const input = html("input", { type: "text", value, list: "names", maxlength: 100, autocomplete: "off", "aria-label": "Name" });
  const names = html("datalist", { id: "names" }, ...project.classes.map((name) => html("option", { value: name })));
  dialog(title, words, html("div", {}, input, names), ["OK", () => input.value.trim() && then(input.value.trim())]);
  input.select();
}

async function chooseFolder(title, words, then, steps = []) {
  const name = steps.join("/");
  const go = (others) => () => chooseFolder(title, words, then, others);
  const link = (text, others) => html("button", { type: "button", class: "clipped", onclick: go(others) }, text);
  try {
    const { folders, files } = await asked("folders", { name });
    dialog(title, words, html("div", {},
      html("div", { class: "row answers" }, ...[$("root").textContent, ...steps].flatMap((step, at) => [at && "›", link(step, steps.slice(0, at))])),
      html("div", { class: "folders" }, ...folders.map((folder) => link(folder, [...steps, folder]))),
      html("div", { class: "faint" }, `Here: ${counted(folders.length, "folder")} and ${counted(files, "file")} that it can read.`)),
    [`Use “${steps.at(-1) ?? $("root").textContent}”`, () => then(name)]);
  } catch (error) {
    trouble = error.message;
    drawStatus();
  }
}

const CLASSES = "Open the folder that holds one folder for each kind, or the files of one kind.";
const learn = (method) => (name) => act({ kind: "learn", name, method });
$("from-folders").onclick = () => chooseFolder("Where is what you know?", CLASSES, learn("auto"));
$("from-parts").onclick = () => chooseFolder("Where are the good parts?", "Open a folder with pictures of good parts alone: 20 at least, and better 100.", learn("patch"));
$("from-pile").onclick = () => chooseFolder("Where is the pile?", "Open the folder. Whatever lies in folders inside it counts too.", (name) => act({ kind: "pile", name }));
$("add").onclick = () => chooseFolder("Add to what it knows", CLASSES, learn(null));
$("check").onclick = () => chooseFolder("Which files should it check?", "Open the folder. Whatever lies in folders inside it counts too.", async (name) => {
  await act({ kind: "check", name });
  if (!trouble) goTo("new");
});

$("rename").onclick = () => {
  const name = place.slice("group/".length);
  askName("Rename or merge", "With the name of another group, the two become one.", name, async (label) => {
    await act({ kind: "rename", name, labels: [label] });
    if (places.has(`group/${label}`)) goTo(`group/${label}`);
  });
};

$("sort").onclick = () => dialog("Sort into folders",
  `The ${project.checked.length ? counted(project.checked.length, "new file") : counted(project.examples.length, "file")} go into a new folder in “${$("root").textContent}”, with a folder for each answer. Undo brings them back.`, "",
  ["Copy them", () => send("sort", { move: false })], ["Move them", () => send("sort", { move: true })]);

for (const button of document.querySelectorAll("[data-save]")) {
  const name = { table: "verdicts.csv", report: "report.html", model: "model.openset" }[button.dataset.save];
  button.onclick = async () => {
    const words = button.textContent;
    Object.assign(button, { disabled: true, textContent: "Saving…" }).setAttribute("aria-busy", true);
    try {
      download(name, await (await call(`save/${button.dataset.save}`, {})).blob());
    } catch (error) {
      trouble = error.message;
    }
    Object.assign(button, { textContent: words }).removeAttribute("aria-busy");
    drawStatus();
  };
}

send("status");
