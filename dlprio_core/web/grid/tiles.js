// The scrolling grid of tiles.

const FOOT_PIXELS = 6; // below a tile's last line
const MARKS = { open: "", settled: "–", right: "✓", named: "✓", wrong: "✕", unusable: "⊘", ambiguous: "≈", unsure: "?" };

/** Draws a mark that a feature has put on an item, in a shape and a word. */
function badge({ title, name, shape, meaning, tone }) {
  return el("span", { class: "dlg-badge", "data-tone": tone, title: `${title}: ${name}. ${meaning}` }, shape, el("span", {}, ` ${name}`));
}

class Tiles {
  /** `onSelect(index, mode)` follows a click, and `onDrag(from, to)` a drag across tiles. */
  constructor(sheet, inputs, onSelect, onDrag) {
    Object.assign(this, { sheet, inputs, onSelect, seen: new Set() });
    this.row = el("div", { role: "row", class: "dlg-tiles" });
    this.node = el("div", { role: "grid", class: "dlg-grid", tabindex: 0, "aria-multiselectable": true, "aria-label": "Items to review" });
    const indexAt = ({ target }) => Number(target.closest(".dlg-tile")?.dataset.index);
    let from = NaN;
    this.node.addEventListener("pointerdown", (event) => (from = event.pointerType === "touch" ? NaN : indexAt(event)));
    this.node.addEventListener("pointerover", (event) => {
      if (event.buttons !== 1) from = NaN;
      if (from >= 0 && indexAt(event) >= 0 && (indexAt(event) !== from || sheet.anchor === from)) onDrag(from, indexAt(event));
    });
    this.fill();
  }

  fill() {
    this.cells = this.sheet.items.map((item, index) => this.cell(item, index));
    this.row.append(...this.cells.map((cell) => cell.node));
    this.node.append(this.row);
  }

  cell(item, index) {
    const input = this.inputs.show(item, "tile");
    const words = item.claim === null ? null : this.sheet.editor.caption(item, item.claim);
    const [mark, claim, second] = [span("dlg-mark"), words === null ? null : span("dlg-claim", ...breakable(words)), span("dlg-second")];
    const check = el("span", { class: "dlg-check", title: "Select it as well", "aria-hidden": true });
    const onclick = (e) => this.onSelect(index, e.shiftKey ? "extend" : e.ctrlKey || e.metaKey || e.target === check ? "toggle" : null);
    const attributes = { role: "gridcell", id: `dlg-${index}`, class: "dlg-tile", "data-index": index, "data-item-id": item.id, onclick };
    // On the tile itself, because an answer can cover tiles that the panel has never shown.
    const opinions = this.sheet.view.manner.shows_opinions ? span("dlg-opinions") : null;
    const badges = item.badges?.length ? span("dlg-badges", ...item.badges.map(badge)) : null;
    const node = el("div", attributes, check, input, mark, span("dlg-noted", "✎"), badges, claim, second, opinions);
    return { node, picture: input.querySelector("img"), mark, second, opinions, drawn: null };
  }

  /** Whether the tile shows its input: its picture is there, and its clip has not failed to play. */
  isShown(index) {
    const { picture } = this.cells[index];
    return (!picture || (picture.complete && picture.naturalWidth > 0)) && !this.sheet.items[index].unplayable;
  }

  /** Whether half of the tile is on screen, with the words at its foot; or half of what fits, of a very tall one. */
  inSight(index) {
    const [tile, frame] = [this.cells[index].node.getBoundingClientRect(), this.node.getBoundingClientRect()];
    const [top, bottom] = [Math.max(frame.top, 0), Math.min(frame.bottom, innerHeight)];
    const shown = Math.min(tile.bottom, bottom) - Math.max(tile.top, top);
    if (tile.height > frame.height - 16) return shown >= frame.height / 2;
    return shown >= tile.height / 2 && tile.bottom <= bottom + FOOT_PIXELS;
  }

  /** Scrolls so that the tile is in the top row. */
  reveal(index) {
    const { node } = this.cells[index];
    this.node.scrollTop = node.offsetTop - 8;
    node.scrollIntoView({ block: "nearest" }); // in a low window, the page scrolls too
  }

  /** Resolves once each of these tiles' pictures has arrived or failed. */
  pictures(indices) {
    const settle = (picture) => new Promise((done) => ["load", "error"].forEach((type) => picture.addEventListener(type, done, { once: true })));
    return Promise.all(indices.map((index) => this.cells[index].picture).filter((picture) => picture && !picture.complete).map(settle));
  }

  /** Remember the tiles that have been in sight with their picture. Returns the way to stop. */
  watch(onSeen) {
    const indexOf = new Map(this.cells.map((cell, index) => [cell.node, index]));
    const onScreen = new Set();
    const noteSeen = () => {
      const fresh = [...onScreen].filter((index) => !this.seen.has(index) && this.isShown(index) && this.inSight(index));
      fresh.forEach((index) => this.seen.add(index));
      if (fresh.length) onSeen();
    };
    const observer = new IntersectionObserver(
      (entries) => {
        for (const { target, intersectionRatio } of entries) onScreen[intersectionRatio >= 0.7 ? "add" : "delete"](indexOf.get(target));
        noteSeen();
      },
      { threshold: [0.7, 0.96, 1] },
    );
    this.cells.forEach((cell) => observer.observe(cell.node));
    this.row.addEventListener("load", noteSeen, true);
    return () => observer.disconnect();
  }

  /** Unanswered tiles that have been scrolled into view, and whose image did appear or clip was played. */
  confirmable() {
    const { items, view, answers, settled, changed } = this.sheet;
    const waits = (index) => !answers[index] && !settled.has(index) && !changed.has(index) && items[index].claim !== null;
    return [...this.seen].filter((index) => waits(index) && (view.modality !== "audio" || items[index].heard)).sort((a, b) => a - b);
  }

  columns() {
    return getComputedStyle(this.row).gridTemplateColumns.split(" ").length;
  }

  secondLine(item, state, answer) {
    const { editor, view } = this.sheet;
    if (state === "open") return editor.offer(item) ?? "\u00a0";
    if (state === "named") return editor.caption(item, answer.value);
    if (state === "wrong" && answer.kind === view.answer_kind) return editor.correction(item, answer.value);
    if (answer?.fits?.length) return answer.fits.join(" or ");
    return { settled: "Settled", right: "Right", wrong: "Wrong" }[state] ?? SPECIALS[state].label;
  }

  drawCell(cell, index) {
    const { sheet } = this;
    const [item, state] = [sheet.items[index], sheet.state(index)];
    const second = this.secondLine(item, state, sheet.answerAt(index));
    const [selected, focused] = [sheet.selected.has(index), sheet.focus === index];
    const shown = JSON.stringify([state, second, selected, focused, !item.note, item.reason, sheet.changed.has(index)]);
    if (shown === cell.drawn) return;
    cell.drawn = shown;
    cell.mark.textContent = MARKS[state];
    cell.second.replaceChildren(...breakable(second));
    cell.opinions?.replaceChildren(item.reason);
    cell.node.toggleAttribute("data-changed", sheet.changed.has(index));
    cell.node.dataset.state = state;
    cell.node.setAttribute("aria-selected", selected);
    cell.node.toggleAttribute("data-focus", focused);
    cell.node.toggleAttribute("data-noted", Boolean(item.note));
  }

  drawCells() {
    this.cells.forEach((cell, index) => this.drawCell(cell, index));
  }

  /** Scrolls as little as it takes to show the focused tile, and what comes next. */
  followFocus() {
    const { sheet } = this;
    const [tile, frame] = [this.cells[sheet.focus].node, this.node];
    const ahead = sheet.selected.size > 1 ? 0 : 0.8; // which would push a selection's first row out of sight
    const lookAhead = Math.min(tile.offsetHeight * ahead, Math.max(0, frame.clientHeight - tile.offsetHeight - 8));
    const lowest = tile.offsetTop + tile.offsetHeight + lookAhead - frame.clientHeight;
    frame.scrollTop = Math.min(Math.max(frame.scrollTop, lowest), tile.offsetTop - 8);
    if (!this.inSight(sheet.focus)) this.reveal(sheet.focus);
  }

  /** The tiles have another size or shape. */
  resized() {
    this.followFocus();
  }

  draw() {
    const { sheet } = this;
    this.drawCells();
    this.node.toggleAttribute("data-picked", sheet.picked);
    if (this.focused === sheet.focus) return;
    this.focused = sheet.focus;
    this.node.setAttribute("aria-activedescendant", `dlg-${sheet.focus}`);
    this.followFocus();
  }
}
