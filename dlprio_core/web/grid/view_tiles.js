// Tiles for any number of items: only the rows near the window exist, and all are equally high.

/** Browsers allow no element much taller, so beyond it the scroll bar moves the items faster. */
const TALLEST = 8e6;
const [MARGIN, SPARE_ROWS, GUESSED_HEIGHT, FETCH_DELAY_MS] = [10, 2, 120, 50];

class ViewTiles extends Tiles {
  fill() {
    // `offset` is how far down the items the window is, as if all of their rows existed.
    Object.assign(this, { cells: {}, offset: 0, scrolled: 0, scale: 1, tallest: 0, pitch: GUESSED_HEIGHT, perRow: 1 });
    this.track = el("div", { class: "dlg-track" }, this.row);
    this.node.append(this.track);
    this.node.setAttribute("aria-label", "Items");
    this.node.addEventListener("scroll", () => {
      if (this.node.scrollTop === this.scrolled) return;
      [this.scrolled, this.offset] = [this.node.scrollTop, this.node.scrollTop * this.scale];
      this.drawCells();
    });
    const onWheel = (event) => {
      if (this.scale === 1 || event.ctrlKey) return;
      event.preventDefault();
      this.scrollTo(this.offset + event.deltaY * (event.deltaMode ? 20 : 1));
    };
    this.node.addEventListener("wheel", onWheel, { passive: false });
  }

  cell(item, index) {
    const cell = super.cell(item, index);
    cell.node.toggleAttribute("data-guessed", item.label === null);
    if (item.reason) cell.node.append(span("dlg-score", item.reason));
    return cell;
  }

  watch() {
    let width = 0;
    const observer = new ResizeObserver(() => requestAnimationFrame(() => {
      if (width === (width = this.node.clientWidth)) this.scrollTo(this.offset);
      else this.resized();
    }));
    observer.observe(this.node);
    return () => (observer.disconnect(), clearTimeout(this.timer));
  }

  resized() {
    this.tallest = 0;
    this.row.style.gridAutoRows = "";
    this.layOut();
  }

  /** Measures the rows anew, and keeps the same item at the top. */
  layOut() {
    const top = (this.offset / this.pitch) * this.perRow;
    this.tallest = Math.max(this.tallest, ...Object.values(this.cells).map(({ node }) => Math.ceil(node.getBoundingClientRect().height)));
    if (this.tallest) this.row.style.gridAutoRows = `minmax(${this.tallest}px, auto)`;
    [this.pitch, this.perRow] = [(this.tallest || GUESSED_HEIGHT) + parseFloat(getComputedStyle(this.row).rowGap), this.columns()];
    this.scrollTo((top / this.perRow) * this.pitch);
  }

  scrollTo(offset) {
    const frame = this.node.clientHeight;
    const whole = Math.ceil(this.sheet.items.length / this.perRow) * this.pitch + 2 * MARGIN;
    this.track.style.height = `${Math.min(whole, TALLEST)}px`;
    this.scale = whole > TALLEST ? (whole - frame) / (TALLEST - frame) : 1;
    this.offset = Math.max(0, Math.min(offset, whole - frame));
    this.node.scrollTop = this.offset / this.scale;
    this.scrolled = this.node.scrollTop;
    this.drawCells();
  }

  drawCells() {
    const { sheet, pitch, perRow } = this;
    const firstRow = Math.max(0, Math.floor(this.offset / pitch) - SPARE_ROWS);
    const end = Math.min(sheet.items.length, (Math.ceil((this.offset + this.node.clientHeight) / pitch) + SPARE_ROWS) * perRow);
    const shown = Array.from({ length: Math.max(0, end - firstRow * perRow) }, (_, step) => firstRow * perRow + step);
    const there = shown.filter((index) => sheet.items[index]);
    this.cells = Object.fromEntries(there.map((index) => [index, this.cells[index] ?? this.cell(sheet.items[index], index)]));
    there.forEach((index) => this.drawCell(this.cells[index], index));
    if (this.placed !== (this.placed = `${shown[0]} ${end} ${there.length}`)) {
      this.row.replaceChildren(...shown.map((index) => this.cells[index]?.node ?? el("div", { class: "dlg-gap", style: `height: ${this.tallest || GUESSED_HEIGHT}px` })));
    }
    this.row.style.top = `${MARGIN + this.scrolled + firstRow * pitch - this.offset}px`;
    // Dragging the scroll bar passes many pages, none of which is wanted.
    this.timer ??= setTimeout(() => ((this.timer = null), sheet.load([...this.wanted, sheet.focus, ...sheet.selected])), FETCH_DELAY_MS);
    this.wanted = [...shown, Math.min(end + PAGE / 2, sheet.items.length - 1)];
    if (there.some((index) => this.cells[index].node.offsetHeight > this.tallest)) this.layOut();
  }

  inSight(index) {
    return index in this.cells && super.inSight(index);
  }

  reveal(index) {
    this.scrollTo(Math.floor(index / this.perRow) * this.pitch);
  }

  followFocus() {
    const top = Math.floor(this.sheet.focus / this.perRow) * this.pitch;
    this.scrollTo(Math.min(top, Math.max(this.offset, top + this.pitch + MARGIN - this.node.clientHeight)));
  }
}
