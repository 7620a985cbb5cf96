// What the grid asks of a task. A task's own `editor.js` defines `class Editor extends PlainEditor`.

/** Shows labels as text, and lets one type a label. A label is always the text that the log stores. */
class PlainEditor {
  /** `grid` has `view`, `root`, `inputs`, `focused()`, `giveLabel(choose)`, `answer(choose)` and `edit(open)`. */
  constructor(grid) {
    Object.assign(this, { grid, view: grid.view });
  }

  /** Whether an answer refutes a claim. It must agree with the task's `Labels.differs`. */
  differs(answer, claim) {
    return answer !== claim;
  }

  /** Returns what is stored when a claim or a suggestion is taken as it is. */
  asAnswer(label) {
    return label;
  }

  /** Returns the element to lay over the item's picture, or null. */
  overlay(item) {
    return null;
  }

  /** Returns the nodes that show a text, in the form "tile", "large" or "full". */
  prose(item, form) {
    return [item.text];
  }

  /** Returns a label in the few words that fit on a tile. */
  caption(item, label) {
    return label;
  }

  /** Returns the line below the claim on an unanswered tile, or null for none. */
  offer(item) {
    if (item.suggested !== null) return `↵ ${this.caption(item, item.suggested)}`;
    return item.claim === null ? "Label?" : null;
  }

  /** Returns that line once `label` has refuted the claim. */
  correction(item, label) {
    return `→ ${this.caption(item, label)}`;
  }

  /** Returns what the panel shows as the given label and as the prediction: text, an element or null. */
  facts(item) {
    return { label: item.label, predicted: item.predicted };
  }

  /** Lists the editor's keys. `run` gets the key that was pressed, and `name` stands for `keys` in the help. */
  keys() {
    return [
      { keys: ["Enter"], help: "It is the other label that the tile names; if it names none, type one", run: () => this.takeSuggestion() },
      { keys: ["e"], help: "Type the label", run: () => this.edit() },
    ];
  }

  /** Lists the panel's buttons, while `count` tiles are selected. Each presses its `key`. */
  buttons(item, count) {
    const other = item.suggested === null ? "Type the label" : count > 1 ? "Each is its other label" : this.caption(item, item.suggested);
    return [
      this.rightButton(item, count, this.caption(item, item.claim)),
      { key: "Enter", label: other, style: "dlg-wide dlg-no" },
      specialButton("unusable"),
      { key: "e", label: "Edit" },
      specialButton("unsure"),
    ];
  }

  /** Returns elements to show below the panel's buttons. */
  guidance(item) {
    return [];
  }

  /** Lists the buttons below the grid, in the same form. */
  legend() {
    return [];
  }

  rightButton(item, count, label) {
    if (item.claim === null) return null;
    return { key: " ", label: count > 1 ? `All ${count} are right` : label, style: "dlg-wide dlg-yes" };
  }

  takeSuggestion() {
    if (this.grid.focused().suggested === null) this.edit();
    else this.grid.giveLabel(({ suggested }) => suggested);
  }

  edit() {
    this.grid.edit((item, start, save) => this.openEditor(item, start, save));
  }

  /** Opens a dialog on the label `start`, and calls `save` with the new one. */
  openEditor(item, start, save) {
    const field = { "aria-label": "Label", placeholder: "The right label", required: "" };
    askForText(this.grid.root, "Correct the label", field, start ?? "", "Save", save).select();
  }
}
