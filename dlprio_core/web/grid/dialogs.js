// Notes, the full-resolution view and help, and what an editor's dialogs are made from.

/** Shows `children` modally. Escape or one of `closingKeys` closes it; a click outside too, unless it asks for text. */
function openDialog(root, label, children, closingKeys = []) {
  const dialog = el("dialog", { class: "dlg-dialog", "aria-label": label }, ...children);
  // At once, not on the later `close` event, so that the very next key reaches the grid.
  const close = () => {
    dialog.close();
    dialog.remove();
    root.querySelector(".dlg-grid").focus({ preventScroll: true });
  };
  dialog.addEventListener("mousedown", (event) => event.target === dialog && event.preventDefault()); // a field keeps the keys
  dialog.addEventListener("click", (event) => event.target === dialog && !dialog.querySelector("[data-kept]") && close());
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

/** Returns a field's `onkeydown`, which calls `action` on Enter. */
function onEnter(action) {
  return (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    action();
  };
}

/** Asks for a line of text, in a field with these `attributes`. Returns the field. */
function askForText(root, title, attributes, start, saveLabel, save) {
  const finish = () => {
    input.value = input.value.trim().toWellFormed();
    if (input.required && !input.reportValidity()) return;
    close();
    save(input.value);
  };
  const input = el("input", { ...attributes, "data-kept": "", onkeydown: onEnter(finish) });
  input.value = start;
  const close = openDialog(root, title, [el("div", {}, input, span("dlg-choices", button("Esc", "Cancel", () => close()), button("Enter", saveLabel, finish)))]);
  return input;
}

function editNote(root, item, save) {
  const field = { "aria-label": "Note", placeholder: "A note on this item", maxlength: 2000 };
  askForText(root, "Note", field, item.note, "Save the note", save);
}

function showFull(root, inputs, item) {
  if (!item.hash) return;
  const shown = inputs.show(item, "full");
  shown.classList.add("dlg-full");
  const close = openDialog(root, "Full resolution", [shown], ["f"]);
  if (item.text === undefined) return shown.querySelector("img").addEventListener("click", close);
  const whole = fetch(inputs.api.input(inputs.view.split, item.hash, "full"));
  whole.then(async (reply) => reply.ok && (shown.textContent = await reply.text()), () => {});
}

function showHelp(root, bindings) {
  const rows = bindings.flatMap(({ keys, name, help }) => [el("dt", {}, el("kbd", {}, name ?? keyName(keys[0]))), el("dd", {}, help)]);
  const footer = "In a batch, an answer applies to the selected tiles that are in view; the others stay selected. A tile that you skip is never counted as right.";
  const body = el("div", {}, el("h2", {}, "Keys"), el("dl", {}, ...rows), el("p", {}, footer));
  const close = openDialog(root, "Keys", [body], ["?"]);
  body.append(button("Esc", "Close", close));
}
