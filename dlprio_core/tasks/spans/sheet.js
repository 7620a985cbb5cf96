// The whole of a text, in which words are selected and marked.

class SpanSheet {
  /** The selection runs from the word `anchor` to the word `head`. At first it covers `suspect`. */
  constructor(item, spans, suspect) {
    Object.assign(this, { letters: Array.from(item.whole), starts: item.words[0], ends: item.words[1], spans, history: [], anchor: 0, head: 0 });
    this.node = el("div", { class: "dlg-sheet", dir: "auto", tabindex: 0, role: "application", "aria-label": "Text" });
    this.node.addEventListener("pointerdown", (event) => this.press(event));
    this.node.addEventListener("pointermove", (event) => event.buttons && this.dragging && this.dragTo(event));
    this.node.addEventListener("pointerup", () => this.release());
    if (suspect) this.cover(suspect);
    this.draw();
  }

  get range() {
    return [this.starts[Math.min(this.anchor, this.head)], this.ends[Math.max(this.anchor, this.head)]];
  }

  cover([, start, end]) {
    this.anchor = Math.max(0, this.ends.findIndex((point) => point > start));
    this.head = Math.max(this.anchor, this.starts.findLastIndex((point) => point < end));
  }

  wordAt({ clientX, clientY }) {
    const word = this.node.getRootNode().elementFromPoint(clientX, clientY)?.dataset.word;
    return word === undefined ? null : Number(word);
  }

  press(event) {
    const word = this.wordAt(event);
    if (word === null) return;
    Object.assign(this, { anchor: event.shiftKey ? this.anchor : word, head: word, dragging: true, moved: event.shiftKey });
    this.show();
  }

  dragTo(event) {
    const word = this.wordAt(event);
    if (word === null || word === this.head) return;
    Object.assign(this, { head: word, moved: true });
    this.show();
  }

  release() {
    const under = this.dragging && !this.moved && this.spans.find((one) => touches(one, ...this.range));
    this.dragging = false;
    if (under) this.cover(under), this.show();
  }

  /** Puts a span of this class, or none, in place of all that the selection touches. */
  mark(name) {
    this.history.push(this.spans);
    this.spans = [...this.spans.filter((one) => !touches(one, ...this.range)), ...(name ? [[name, ...this.range]] : [])];
    this.draw();
  }

  undo() {
    this.spans = this.history.pop() ?? this.spans;
    this.draw();
  }

  /** Returns whether the key was one of the sheet's. */
  key({ key, shiftKey }) {
    const forwards = this.node.matches(":dir(rtl)") ? -1 : 1;
    const step = { ArrowRight: forwards, ArrowLeft: -forwards, ArrowDown: 10, ArrowUp: -10, Home: -Infinity, End: Infinity }[key];
    if (step) {
      this.head = Math.max(0, Math.min(this.starts.length - 1, this.head + step));
      if (!shiftKey) this.anchor = this.head;
      this.show();
    } else if (key === "Delete" || key === "Backspace") this.mark(null);
    else if (key === "z") this.undo();
    else return false;
    return true;
  }

  draw() {
    let word = 0;
    this.pieces = [];
    const onPiece = (node, start, end) => {
      while (this.ends[word] <= start) word++;
      if (this.starts[word] < end) node.dataset.word = word;
      this.pieces.push({ node, start, end });
    };
    this.node.replaceChildren(...marked(this.letters, this.spans.map((one) => [one, "dlg-span"]), 0, [...this.starts, ...this.ends], onPiece));
    this.show();
  }

  show() {
    const [from, to] = this.range;
    for (const { node, start, end } of this.pieces) node.toggleAttribute("data-chosen", start >= from && end <= to);
    this.node.querySelector(`[data-word="${this.head}"]`)?.scrollIntoView({ block: "nearest" });
  }
}
