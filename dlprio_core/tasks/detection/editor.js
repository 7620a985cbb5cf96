// A tile shows its suspect box close up. An item has a `size`, and `crowds` that are to be ignored.

class Editor extends PlainEditor {
  differs(answer, claim) {
    return unmatched(boxesIn(answer), boxesIn(claim)).some((side) => side.length);
  }

  /** A confidence belongs to a prediction, and not to what a person says. */
  asAnswer(label) {
    return label === null ? null : textOf(boxesIn(label));
  }

  /** Returns the boxes as they stand, those of them that the fix takes away, and those that it adds. */
  fixOf(item) {
    const boxes = boxesIn(item.answer?.value || (item.claim === undefined ? item.label : item.claim));
    if (!item.suggested || item.answer || this.view.total !== undefined) return { boxes, gone: [], added: [] };
    const exact = boxes.map((box) => box.slice(0, 5));
    const [gone, added] = unmatched(exact, boxesIn(this.asAnswer(item.suggested)));
    return { boxes, gone: gone.map((box) => boxes[exact.indexOf(box)]), added };
  }

  overlay(item) {
    if (!item.size?.[0]) return null;
    const [{ boxes, gone, added }, [width, height]] = [this.fixOf(item), item.size];
    const shapes = (letter) => [
      ...item.crowds.map((corners) => drawBox(["", ...corners], "dlg-crowd")),
      ...boxes.filter((box) => !gone.includes(box)).map((box) => drawBox(box, gone.length + added.length ? "dlg-own dlg-faint" : "dlg-own")),
      ...added.map((box) => drawBox(box, "dlg-guess", added.length > 3 ? 0 : letter, `${box[0]}?`)),
      ...gone.map((box) => drawBox(box, "dlg-own", gone.length > 3 ? 0 : letter)),
    ];
    const [x, y, side] = around([...gone, ...added], item.size);
    const whole = svg("svg", { class: "dlg-boxes dlg-afar", viewBox: `0 0 ${width} ${height}` }, ...shapes(Math.max(width, height) / 22));
    const forms = side < Math.max(width, height) && Math.max(width, height) > 256 ? ["tile", "large"] : ["tile"];
    const pictures = forms.map((form) => svg("image", { href: this.grid.api.input(this.view.split, item.hash, form), width, height, preserveAspectRatio: "none" }));
    const close = item.claim === undefined ? [] : [svg("svg", { class: "dlg-boxes dlg-close", viewBox: `${x} ${y} ${side} ${side}` }, ...pictures, ...shapes(side / 11))];
    return span("", whole, ...close);
  }

  caption(item, label) {
    const { length } = boxesIn(label);
    return length === 1 ? "1 box" : `${length || "No"} boxes`;
  }

  /** Says in a few words what the suggested fix does, or returns null if it does nothing. */
  fixWords(item) {
    const { gone, added } = this.fixOf(item);
    if (gone.length > 1 || added.length > 1 || (gone.length && added.length && !overlap(gone[0], added[0]))) return "Make these changes";
    if (!gone.length) return added.length ? `Add ${added[0][0]}` : null;
    if (!added.length) return `Remove ${gone[0][0]}`;
    return gone[0][0] === added[0][0] ? `Move ${gone[0][0]}` : `${gone[0][0]} → ${added[0][0]}`;
  }

  offer(item) {
    return this.fixWords(item) && `↵ ${this.fixWords(item)}`;
  }

  correction() {
    return "Corrected";
  }

  facts(item) {
    const count = (label, mark) => label && `${label === item.claim ? mark : ""}${this.caption(item, label)}`;
    return { label: count(item.label, "▭ "), predicted: count(item.predicted, "▭ ") };
  }

  keys() {
    return [
      { keys: ["Enter"], help: "Take the suggested fix, which is dashed; if there is none, edit", run: () => this.takeSuggestion() },
      { keys: ["e"], help: "Edit the boxes", run: () => this.edit() },
    ];
  }

  takeSuggestion() {
    if (this.fixWords(this.grid.focused())) this.grid.giveLabel((item) => (this.fixWords(item) ? item.suggested : item.claim));
    else this.edit();
  }

  buttons(item, count) {
    const fix = this.fixWords(item);
    return [
      this.rightButton(item, count, "The boxes are right"),
      fix && { key: "Enter", label: count > 1 ? "Take each one's fix" : fix, style: "dlg-wide dlg-no" },
      specialButton("unusable"),
      { key: "e", label: "Edit" },
      specialButton("unsure"),
    ];
  }

  openEditor(item, start, save) {
    if (!item.hash) return void (this.grid.hint.textContent = "Its image was not found, so its boxes cannot be edited.");
    const { api, root, view } = this.grid;
    const boxes = boxesIn(this.asAnswer(start));
    const { gone, added } = this.fixOf(item);
    const predicted = boxesIn(item.predicted);
    const guesses = [...predicted, ...added.filter((box) => !predicted.some((other) => other[0] === box[0] && overlap(box, other) > 0.95))];
    const classes = el("select", { "aria-label": "Class", "data-kept": "" }, ...view.classes.map((name) => el("option", { value: name }, name)));
    const status = el("p", { role: "status" });
    const onChange = () => {
      const { selected, own } = canvas;
      if (own) classes.value = canvas.lastClass = own[0];
      const about = selected && `${own ? "" : "Predicted: "}${selected[0]}, from ${selected.slice(1, 3).map(Math.round).join(", ")} to ${selected.slice(3, 5).map(Math.round).join(", ")}`;
      status.textContent = `${this.caption(item, textOf(boxes))}. ${about ?? "None is selected"}.`;
    };
    const sources = ["tile", "large", ...(Math.max(...item.size) > 768 ? ["full"] : [])].map((form) => api.input(view.split, item.hash, form));
    const canvas = new BoxCanvas(item, sources, boxes, guesses, onChange);
    classes.value = canvas.lastClass = this.lastClass ?? added[0]?.[0] ?? boxes[0]?.[0] ?? view.classes[0];
    classes.addEventListener("change", () => canvas.relabel(classes.value));
    const finish = () => {
      this.lastClass = canvas.lastClass;
      close();
      save(textOf(boxes));
    };
    const onkeydown = (event) => {
      if (event.target === classes && event.key === "Enter") canvas.node.focus();
      else if (event.target !== canvas.node) return;
      else if (event.key === "Enter") event.repeat || finish();
      else if (event.key === "/") classes.focus();
      else if (!canvas.key(event)) return;
      event.preventDefault();
    };
    const tools = [["n", "Add"], ["a", "Take"], ["Delete", "Delete"], ["z", "Undo"], ["0", "Whole image"]].map(([key, label]) => button(key, label, () => canvas.key({ key })));
    const help = el("dl", {}, ...CANVAS_HELP.flatMap(([keys, meaning]) => [el("dt", {}, el("kbd", {}, keys)), el("dd", {}, meaning)]));
    const legend = el("p", {}, "Solid boxes will be saved. Dashed ones, with a question mark, are only predictions.");
    const ends = span("dlg-choices", button("Esc", "Cancel", () => close()), button("Enter", "Save", finish));
    const side = el("aside", {}, classes, status, span("dlg-choices", ...tools), legend, help, ends);
    const close = openDialog(root, "Edit the boxes", [el("div", { class: "dlg-box-editor", onkeydown }, canvas.node, side)]);
    canvas.select(boxes.find((box) => gone.some((other) => overlap(box, other) > 0.99)) ?? null);
    canvas.node.focus();
  }
}
