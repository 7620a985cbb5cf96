// Class search, notes, the full-resolution view and help.

const MOST_MATCHES = 50;
const HELP = [
  ["Arrows", "Move; with Shift, select many (or Shift-click, Ctrl-click)"],
  ["Space", "The claim is right, if the tile makes one"],
  ["Enter", "It is the other class that the tile names; if it names none, search"],
  ["0–9", "The class on that key, in the legend"],
  ["/", "Search the classes"],
  [".", "Repeat the last class"],
  ["x", "Unusable: no class fits"],
  ["m", "Several classes fit"],
  ["s", "Unsure"],
  ["z", "Undo"],
  ["e", "In a regression: correct the values. Enter says only that they are wrong"],
  ["f", "Full resolution, or the whole text"],
  ["p", "Play the clip; with Shift, play each clip as it is focused"],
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

function showFull(root, inputs, item) {
  const shown = inputs.show(item, "full");
  shown.classList.add("dlg-full");
  const close = openDialog(root, "Full resolution", [shown], ["f"]);
  if (item.text === undefined) return shown.querySelector("img").addEventListener("click", close);
  const whole = fetch(inputs.api.input(inputs.view.split, item.hash, "full"));
  whole.then(async (reply) => reply.ok && (shown.textContent = await reply.text()), () => {});
}

/** Type a regression's values, or drag its landmarks. */
function editValues(root, inputs, item, start, save) {
  const count = numbersIn(item.claim).length;
  const finish = () => {
    const values = numbersIn(input.value);
    input.setCustomValidity(values.length === count ? "" : `Give ${count} number(s), with a point for decimals.`);
    if (input.reportValidity()) close(), save(JSON.stringify(count === 1 ? values[0] : values));
  };
  const shown = item.size ? inputs.show(item, "large") : null;
  const oninput = () => {
    input.setCustomValidity("");
    if (numbersIn(input.value).length === count) shown?.querySelector("svg").replaceWith(landmarks(item, input.value, item.predicted));
  };
  const onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), finish());
  const input = el("input", { "aria-label": "Values", oninput, onkeydown });
  const take = (text) => ((input.value = text), oninput());
  let dragged = NaN;
  shown?.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    dragged = Number(event.target.dataset.index);
    shown.setPointerCapture(event.pointerId);
  });
  shown?.addEventListener("pointermove", (event) => {
    const values = numbersIn(input.value);
    if (!event.buttons || Number.isNaN(dragged) || values.length !== count) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(shown.querySelector("svg").getScreenCTM().inverse());
    values.splice(2 * dragged, 2, ...[x, y].map((pixels, axis) => Number((pixels / item.scale[axis]).toPrecision(4))));
    take(values.join(", "));
  });
  const buttons = span("dlg-choices", item.predicted && button("", "Take the model's", () => take(item.predicted)), button("Enter", "Save", finish));
  const close = openDialog(root, "Correct the values", [el("div", {}, shown, shown && el("p", {}, "Drag a dot to move it."), input, buttons)]);
  take(start);
  input.select();
}

function showHelp(root) {
  const rows = HELP.flatMap(([key, meaning]) => [el("dt", {}, el("kbd", {}, key)), el("dd", {}, meaning)]);
  const footer = "An answer applies to the selected tiles that are in view; the others stay selected. A tile that you skip is never counted as right.";
  const body = el("div", {}, el("h2", {}, "Keys"), el("dl", {}, ...rows), el("p", {}, footer));
  const close = openDialog(root, "Keys", [body], ["?"]);
  body.append(button("Esc", "Close", close));
}
