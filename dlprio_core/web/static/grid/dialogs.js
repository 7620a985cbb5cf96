// Class search, notes, the full-resolution view and help.

const MOST_MATCHES = 50;
const HELP = [
  ["Arrows", "Move; with Shift, select many (or Shift-click, Ctrl-click)"],
  ["Space", "The claim is right"],
  ["Enter", "It is the other class that the tile names"],
  ["0–9", "The class on that key, in the legend"],
  ["/", "Search the classes"],
  [".", "Repeat the last class"],
  ["x", "Unusable: no class fits"],
  ["m", "Several classes fit"],
  ["s", "Unsure"],
  ["z", "Undo"],
  ["f", "Full resolution"],
  ["n", "Add a note"],
  ["?", "This help"],
];

/** Shows `children` modally. Escape, a click outside or one of `closingKeys` closes it. */
function openDialog(root, label, children, closingKeys = []) {
  const dialog = el("dialog", { class: "dlg-dialog", "aria-label": label }, ...children);
  // At once, not on the later `close` event, so that the very next key reaches the grid.
  const close = () => {
    dialog.close();
    dialog.remove();
    root.querySelector(".dlg-grid").focus({ preventScroll: true });
  };
  dialog.addEventListener("click", (event) => event.target === dialog && close());
  dialog.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.repeat || (event.key !== "Escape" && !closingKeys.includes(event.key))) return;
    event.preventDefault();
    close();
  });
  root.append(dialog);
  dialog.showModal();
  return close;
}

/** Exact matches first, then names that start with the text, then names that hold it. */
function matchingClasses(classes, typed) {
  const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const query = fold(typed.trim());
  const order = (name) => {
    const at = fold(name).indexOf(query);
    return name === typed ? 0 : fold(name) === query ? 1 : at === 0 ? 2 : at > 0 ? 3 : 4;
  };
  const ranked = classes.map((name) => [order(name), name]).filter(([rank]) => rank < 4);
  return ranked.sort((a, b) => a[0] - b[0]).slice(0, MOST_MATCHES).map(([, name]) => name);
}

function searchClasses(root, classes, choose) {
  let [matches, active] = [[], 0];
  const list = el("div", { role: "listbox", class: "dlg-matches" });
  const pick = (name) => (close(), choose(name));
  const draw = () => {
    const option = (name, i) => el("div", { role: "option", "aria-selected": i === active, onclick: () => pick(name) }, name);
    list.replaceChildren(...(matches.length ? matches.map(option) : [el("p", {}, "No class matches.")]));
    list.children[active].scrollIntoView({ block: "nearest" });
  };
  const oninput = () => {
    [matches, active] = [matchingClasses(classes, input.value), 0];
    draw();
  };
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!matches.length || event.isComposing || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (!step) return pick(matches[active]);
    active = (active + step + matches.length) % matches.length;
    draw();
  };
  const input = el("input", { "aria-label": "Class", placeholder: "Type a class, then Enter", oninput, onkeydown });
  const close = openDialog(root, "Search the classes", [el("div", {}, input, list)]);
  oninput();
}

function editNote(root, item, save) {
  const finish = () => (close(), save(input.value.trim().toWellFormed()));
  const onkeydown = (event) => event.key === "Enter" && !event.isComposing && (event.preventDefault(), finish());
  const input = el("input", { "aria-label": "Note", placeholder: "A note on this item", maxlength: 2000, onkeydown });
  input.value = item.note;
  const close = openDialog(root, "Note", [el("div", {}, input, button("Enter", "Save the note", finish))]);
}

function showFull(root, source, item) {
  const close = openDialog(
    root,
    "Full resolution",
    [el("img", { class: "dlg-full", src: source, alt: item.id, onclick: () => close() })],
    ["f"],
  );
}

function showHelp(root) {
  const rows = HELP.flatMap(([key, meaning]) => [el("dt", {}, el("kbd", {}, key)), el("dd", {}, meaning)]);
  const footer = "An answer applies to the whole selection. A tile that you skip is never counted as right.";
  const body = el("div", {}, el("h2", {}, "Keys"), el("dl", {}, ...rows), el("p", {}, footer));
  const close = openDialog(root, "Keys", [body], ["?"]);
  body.append(button("Esc", "Close", close));
}
