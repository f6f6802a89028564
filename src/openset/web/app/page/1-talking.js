// The files of this folder are joined in order into one script. Files are known by their numbers.
const UNKNOWN = "unknown";
let project = { version: -1 }; // the server's overview
let now = { notes: [] }; // and its status
let trouble = ""; // what went wrong with the last request
let asking = Promise.resolve(); // requests go one after another, so that they keep their order
let timer;

async function call(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, options).catch(() => null);
  if (!response || response.status === 403) {
    throw Error("The app has stopped. Your work is saved: start it again, and open the address that it shows");
  }
  if (!response.ok) throw Error((await response.json().catch(() => ({}))).error ?? "That did not work");
  return response;
}
const asked = async (route, body) => (await call(route, body)).json();

// Sends a request that answers with the status, and draws whatever has changed.
function send(route, body) {
  return (asking = asking.then(async () => {
    clearTimeout(timer);
    try {
      now = await asked(route, body);
      if (body || trouble.startsWith("The app has stopped")) trouble = "";
      if (now.version !== project.version) {
        project = await asked("overview");
        drawProject();
      }
    } catch (error) {
      trouble = error.message;
    }
    drawStatus();
    timer = setTimeout(() => send("status"), now.busy ? 250 : 3000);
  }));
}
const act = (action) => send("do", action);

const dismissed = new Set();

function message(words, wrong, offer) {
  if (!words || dismissed.has(words)) return "";
  const close = () => (wrong && words === trouble ? (trouble = "") : dismissed.add(words), drawStatus());
  return html("p", { class: `row${wrong ? " wrong" : ""}` },
    html("span", { class: "grow sentence" }, `${words}.`), offer, html("button", { onclick: close }, "OK"));
}

function drawStatus() {
  const { busy, task, error, notes, undo, redo } = now;
  const first = project.started && !project.fitted;
  $("start").hidden = project.started !== false;
  $("waiting").hidden = !(first && busy);
  $("desk").hidden = !project.started || (first && busy);
  $("working").hidden = !busy || first;
  const words = { Looking: `Looking at the ${project.noun}s`, Checking: "Checking", Sorting: "Sorting", "Finding groups": "Finding groups" };
  const doing = words[task?.words] ?? (task?.words.startsWith("Preparing") ? "Getting ready, once only" : "Learning");
  const counting = task?.total && task.words in words;
  for (const each of document.querySelectorAll(".doing")) each.textContent = doing + (counting ? `: ${count(task.done)} of ${count(task.total)}` : "…");
  for (const bar of document.querySelectorAll("progress")) counting ? (bar.value = task.done / task.total) : bar.removeAttribute("value");
  Object.assign($("undo"), { disabled: !undo, title: undo ? `Undo ${undo} (Ctrl+Z)` : "" });
  Object.assign($("redo"), { disabled: !redo, title: redo ? `Redo ${redo} (Ctrl+Shift+Z)` : "" });
  for (const button of [$("sort"), ...document.querySelectorAll("[data-save]")]) {
    const needsNew = button.dataset.save === "report" && !project.checked?.length;
    button.disabled = busy || !project.fitted || needsNew || button.hasAttribute("aria-busy");
  }
  if (busy) dismissed.delete(drawStatus.error);
  drawStatus.error = error || drawStatus.error;
  const toParts = html("button", { class: "primary", onclick: () => act({ kind: "method", method: "patch" }) }, "Look for small defects");
  const fresh = html("div", {},
    message(trouble || error, true),
    ...notes.map((note) => message(note)),
    message(project.looksLikeParts && "These pictures are nearly alike. If they show parts or a texture, it can look more closely", false, toParts));
  if (fresh.textContent !== $("messages").textContent) $("messages").replaceChildren(...fresh.children);
  document.body.dataset.busy = busy;
  drawTiles();
}

for (const button of document.querySelectorAll(".cancel")) button.onclick = () => send("cancel", {});
$("undo").onclick = () => send("undo", {});
$("redo").onclick = () => send("redo", {});
