"use strict";
const $ = (id) => document.getElementById(id);
const made = (tag, className, textContent = "") =>
  Object.assign(document.createElement(tag), { className, textContent });

async function rowFor(file) {
  const body = new FormData();
  body.append("files", file);
  try {
    const response = await fetch("predict", { method: "POST", body, headers: { "X-API-Key": $("key").value } });
    const answer = await response.json();
    const warning = response.headers.get("Openset-Warning");
    if (response.ok) Object.assign($("drift"), { hidden: !warning, textContent: `${warning}.` });
    return response.ok ? answer[0] : { error: answer.detail };
  } catch (error) {
    return { error: error.message };
  }
}

async function judge(files) {
  for (const file of files) {
    const [card, words, verdict] = [made("article", "box row answer"), made("div", ""), made("div", "verdict", "…")];
    const picture = Object.assign(made("img", "picture"), { src: URL.createObjectURL(file), alt: "" });
    picture.onerror = () => picture.remove();
    words.append(verdict, made("p", "faint", file.name));
    card.append(picture, words);
    $("answers").prepend(card);
    const row = await rowFor(file);
    verdict.textContent = row.error ? "no answer" : row.is_unknown ? "unknown" : row.label;
    card.classList.toggle("unknown", Boolean(row.is_unknown || row.error));
    const lines = row.error ? [row.error] : [
      `novelty ${row.novelty.toPrecision(3)} · p ${+row.p_value.toPrecision(2)}`,
      `closest class ${row.closest_class} (${Math.round(100 * row.confidence)}%)`,
      `most like ${row.closest_example}`,
    ];
    words.append(...lines.map((line) => made("div", "faint", line)));
  }
}

$("files").onchange = () => (judge([...$("files").files]), ($("files").value = ""));
ondragover = ondragleave = ondrop = (event) => {
  event.preventDefault();
  $("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") judge([...event.dataTransfer.files]);
};
