// The grid over a batch, which is answered until it is finished.

const FIRST_SCREEN_MS = 2000;
const LAPSED = "Your batch has been idle for so long that others may be given its items. An answer makes it yours again.";

class BatchGrid extends Grid {
  parts(pending) {
    return { sheet: new Sheet(this.view, pending, this.outbox, this.editor), TilesKind: Tiles, DetailKind: Detail };
  }

  barButtons() {
    const { manner, revisit } = this.view;
    this.fill = el("i");
    this.bar.prepend(span("dlg-progress", this.fill));
    this.goOn = button("", "Go on", this.page.finished);
    this.finish = button("", "Finish batch", () => this.act(() => this.sheet.finish()));
    this.rest = button("", manner.confirm_words, () => this.confirmRest());
    this.rest.title = "For every unanswered tile that you have scrolled into view";
    const row = manner.in_rows ? this.keyButton("a", "Confirm this row") : null;
    return revisit ? [] : [...(this.sheet.items[0].claim === null ? [] : [row, this.rest]), this.finish];
  }

  /** Shows a neighbour with its history, in a tab of its own. That page is for engineers. */
  open(split, id) {
    window.open(new URL(`items?${new URLSearchParams({ split, like: id })}`, document.baseURI));
  }

  confirmRest(indices = this.tiles.confirmable()) {
    const confirm = (item) => ({ kind: this.view.answer_kind, value: this.editor.asAnswer(item[this.view.manner.confirms]) });
    this.act(() => this.sheet.answer(confirm, indices, { onlyUnanswered: true }));
  }

  /** Confirms the unanswered tiles that stand beside the focused one. */
  confirmRow() {
    const columns = this.tiles.columns();
    const rowOf = (index) => Math.floor(index / columns);
    this.confirmRest(this.tiles.confirmable().filter((index) => rowOf(index) === rowOf(this.sheet.focus) && this.tiles.inSight(index)));
  }

  /** Answers those of the tiles that can be seen. The others stay selected, and come into view. */
  answerVisible(choose, indices) {
    const { sheet, tiles } = this;
    const { free, held } = sift(indices, sheet, tiles);
    sheet.answer(choose, free, { mayFinish: !held.size });
    if (free.some((index) => sheet.items[index].overruled)) this.hint.textContent = "Saved as your opinion. An engineer's ruling stands over it.";
    if (!held.size) return;
    const heldAs = (wanted) => [...held].find(([{ name }]) => name === wanted)?.[1] ?? [];
    const hidden = heldAs("out of sight");
    sheet.keepSelected([...new Set([...hidden, ...[...held.values()].flat()])]);
    if (hidden.length) tiles.reveal(hidden[0]);
    heldAs("changed").forEach((index) => sheet.changed.delete(index));
    this.hint.textContent = explainHeld(held);
  }

  hear(news) {
    const late = this.sheet.hear(news);
    if (this.sheet.ended) this.hint.textContent = "";
    if (late) this.hint.textContent = `The opinions on ${late === 1 ? "one item" : `${late} items`} had changed, so your answer there is not a ruling. It counts as one more opinion.`;
    this.draw();
  }

  begin() {
    const stopAsking = watchStanding(this.sheet, this.api, (news) => this.hear(news));
    this.draw();
    this.showWhenPictured();
    return () => (stopAsking(), clearInterval(this.asking));
  }

  /** The grid appears with its first screen of pictures, so that the first key finds one. */
  async showWhenPictured() {
    const { tiles, root } = this;
    const all = [...this.sheet.items.keys()];
    root.toggleAttribute("data-loading", true);
    const patience = new Promise((resolve) => setTimeout(resolve, FIRST_SCREEN_MS));
    await Promise.race([tiles.pictures(all.filter((index) => tiles.inSight(index))), patience]);
    root.toggleAttribute("data-loading", false);
    this.takeFocus();
    await tiles.pictures(all);
    this.inputs.fetchAhead();
  }

  warning() {
    const { sheet } = this;
    const [problem, way] = super.warning();
    if (sheet.ended && !sheet.finishing) return [`${sheet.ended} It takes no more answers. ${problem || "Those that you gave are stored."}`, this.goOn];
    return [problem || (sheet.lapsed ? LAPSED : ""), way];
  }

  drawProgress(waiting) {
    const { sheet } = this;
    const { answered, found } = sheet.counts();
    const { find, confirm_words } = sheet.view.manner;
    const finds = sheet.items[0].claim === null || !find ? [] : [" · ", el("b", {}, `${found}`), found === 1 ? ` ${find}` : ` ${find}s`];
    this.count.replaceChildren(el("b", {}, `${answered}`), ` of ${sheet.items.length} answered`, ...finds);
    this.fill.style.width = `${(100 * answered) / sheet.items.length}%`;
    const rest = this.tiles.confirmable().length;
    this.rest.lastChild.textContent = `${confirm_words} (${rest} ${sheet.view.modality === "audio" ? "heard" : "seen"})`;
    this.finish.disabled = Boolean(sheet.ended);
    this.rest.disabled = this.finish.disabled || !rest;
    this.root.toggleAttribute("data-locked", sheet.finishing || Boolean(sheet.ended));
    if (!sheet.finishing) this.asking = clearInterval(this.asking);
    if (sheet.finishing && !waiting && !this.asking) {
      this.page.finished();
      this.asking = setInterval(this.page.finished, 3000); // the page's socket may have been down
    }
  }
}
