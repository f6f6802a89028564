const quoted = (text) => (/^[\w-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

// Each member is a row, and its path as a word for a shell.
function group(members, number) {
  const chosen = new Set(members);
  const label = html("input", { type: "text", value: `new-${number + 1}`, "aria-label": "Class name", autocomplete: "off" });
  const command = html("code", { class: "clipped" });
  const copy = html("button", {}, "Copy");
  const write = () => {
    const words = members.filter((member) => chosen.has(member)).map(([, word]) => word);
    command.textContent = `${data.command} --label ${quoted(label.value)} ${words.join(" ")}`;
    copy.textContent = "Copy";
  };
  const buttons = members.map((member) => {
    const small = data.details[member[0]]?.small;
    const name = names[member[0]];
    const face = small ? shown({ src: jpeg(small), name }) : html("span", { class: "picture" }, name);
    const button = html("button", { "aria-pressed": true }, face);
    button.onclick = () => {
      chosen.delete(member) || chosen.add(member);
      button.setAttribute("aria-pressed", chosen.has(member));
      write();
    };
    return button;
  });
  label.oninput = write;
  copy.onclick = () => {
    getSelection().selectAllChildren(command);
    navigator.clipboard?.writeText(command.textContent).then(() => (copy.textContent = "Copied"));
  };
  write();
  return html("div", { class: "box group" },
    html("h3", {}, `Group ${number + 1}: ${count(members.length)} ${data.noun}s`),
    html("div", { class: "row members" }, ...buttons),
    data.editable && html("div", { class: "row" }, label, command, copy));
}

function moreGroups() {
  const done = $("groups").children.length;
  $("groups").append(...data.groups.slice(done, done + 6).map((members, at) => group(members, done + at)));
  $("more-groups").hidden = done + 6 >= data.groups.length;
}

$("grouped").hidden = !data.groups.length;
$("about-groups").textContent = `At the rate of ${percent(data.rate)}` +
  (data.map.rows.length < rows.length ? `, among the ${count(data.map.rows.length)} on the map. ` : ". ") +
  (data.editable
    ? "A large group may be a new class. Click any that do not belong, name it, and run the command where this report was made."
    : "A large group may be a new class. To teach it, add its members to the model.");
$("more-groups").onclick = moreGroups;
moreGroups();
