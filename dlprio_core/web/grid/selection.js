// Which tiles are selected, and how each stands. A subclass has `items`, and gives `answerAt(index)`.

const MOST_SELECTED = 2000;

class TileSelection {
  constructor(view, outbox, editor, items) {
    Object.assign(this, { view, outbox, editor, items });
    // In adjudication: the tiles that others have settled, and those whose opinions are unread.
    [this.settled, this.changed] = [new Set(), new Set()];
  }

  /** "open", "settled", "right", "wrong", "named" where the tile claims nothing, or a special answer's kind. */
  state(index) {
    const answer = this.answerAt(index);
    if (!answer) return this.settled.has(index) ? "settled" : "open";
    if (answer.kind !== this.view.answer_kind) return answer.kind;
    if (this.items[index].claim === null) return "named";
    return this.editor.differs(answer.value, this.items[index].claim) ? "wrong" : "right";
  }

  /** Returns the label that "it is right" would confirm, or null for none. */
  claimOf(item) {
    return item.claim;
  }

  /** Focuses a tile that nobody has picked, so that a Ctrl-click starts a selection without it. */
  moveTo(index) {
    this.select(index);
    this.picked = false;
  }

  /** Leaves only these selected, with the first in focus. */
  keepSelected(indices) {
    this.selected = new Set(indices);
    this.focus = this.anchor = indices[0];
  }

  /** `mode` is "extend" for the range from the anchor, or "toggle" for one more or one fewer. */
  select(index, mode) {
    const [before, adding] = [this.focus, mode === "toggle" && this.picked];
    if (mode === "extend") index = Math.max(this.anchor - MOST_SELECTED + 1, Math.min(this.anchor + MOST_SELECTED - 1, index));
    this.focus = index = Math.max(0, Math.min(this.items.length - 1, index));
    this.picked = true;
    if (index !== before) this.changed.delete(index); // the panel now shows its opinions
    if (mode === "extend") {
      const [low, high] = [Math.min(this.anchor, index), Math.max(this.anchor, index)];
      this.selected = new Set(Array.from({ length: high - low + 1 }, (_, step) => low + step));
      return;
    }
    this.anchor = index;
    if (!adding) this.selected = new Set([index]);
    else if (this.selected.size > 1 && this.selected.delete(index)) this.focus = [...this.selected].at(-1);
    else if (this.selected.size < MOST_SELECTED) this.selected.add(index);
    else this.focus = before;
  }

  /** Selects the rectangle of tiles that has these two at its corners. */
  selectBlock(from, to, columns) {
    const between = (a, b) => Array.from({ length: Math.abs(a - b) + 1 }, (_, step) => Math.min(a, b) + step);
    const across = between(from % columns, to % columns);
    const block = between(Math.floor(from / columns), Math.floor(to / columns)).flatMap((row) => across.map((column) => row * columns + column));
    if (block.length > MOST_SELECTED) return;
    this.selected = new Set(block.filter((index) => index < this.items.length));
    [this.anchor, this.focus, this.picked] = [from, to, true];
  }

  send(fields) {
    const event = { uid: randomUid(), batch: this.view.uid, drawn: this.view.revision, ...fields };
    this.outbox.add(event);
    if (event.kind === "answer") this.lapsed = false;
    this.apply(event);
    this.derive();
  }
}
