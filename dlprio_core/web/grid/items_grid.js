// The grid over a view of a split, on the Items page. Its answers belong to no batch.

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const dated = (at) => new Date(1000 * at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Adds the item's facts and history to the panel. */
class ItemDetail extends Detail {
  pathOf(item) {
    return `items/${this.sheet.view.split}?${new URLSearchParams({ id: item.id })}`;
  }

  drawMore({ facts, history, neighbours }) {
    super.drawMore(neighbours);
    const line = ({ at, who, what, stands }) => el("li", {}, el(stands ? "span" : "s", {}, el("b", {}, who), ` ${what}`), el("time", {}, dated(at), stands ? "" : ", taken back"));
    this.near.prepend(
      el("dl", {}, ...facts.flatMap(([name, value]) => [el("dt", {}, name), el("dd", { dir: "auto" }, value)])),
      el("p", {}, history.length ? "History" : "Nobody has answered this item."),
      el("ol", { "aria-label": "History" }, ...history.map(line)),
    );
  }

  /** Fetches the history again, now that it has grown. */
  refresh() {
    this.fetched.clear();
    if (this.shown) this.showMore(this.shown, false);
  }
}

class ItemsGrid extends Grid {
  parts(pending) {
    const fetchTiles = (start, count) => this.api.call("items", { ...this.page.request, start, count });
    return { sheet: new ViewSheet(this.view, pending, this.outbox, this.editor, fetchTiles), TilesKind: ViewTiles, DetailKind: ItemDetail };
  }

  barButtons() {
    const { total, split } = this.view;
    const all = total > MOST_SELECTED ? `Select the first ${MOST_SELECTED.toLocaleString("en")}` : "Select all";
    const selectAll = () => this.act(() => {
      this.sheet.keepSelected([...Array(Math.min(total, MOST_SELECTED)).keys()]);
      this.sheet.picked = true;
    });
    const chosen = () => [...this.sheet.selected].map((index) => this.sheet.items[index]?.id);
    this.only = button("", "Show only these", () => chosen().includes(undefined) || this.page.open({ split, ids: chosen() }));
    this.like = button("", "More like this", () => this.focused() && this.open(split, this.focused().id));
    return [button("", all, selectAll), this.only, this.like];
  }

  open(split, id) {
    this.page.open({ split, id });
  }

  press(key) {
    if (this.focused() || key === "z") super.press(key);
  }

  /** A selection is answered whole, since the engineer chose it. A lone tile must be in sight. */
  answerVisible(choose, indices) {
    const { sheet, tiles, hint } = this;
    if (indices.some((index) => !sheet.items[index])) {
      hint.textContent = "Not answered: some of these items have not arrived. Answer again in a moment.";
    } else if (indices.length === 1 && !tiles.inSight(indices[0])) {
      tiles.reveal(indices[0]);
      hint.textContent = "Not answered: this tile was out of sight. Answer again for it.";
    } else {
      const count = sheet.answer(choose, indices);
      if (indices.length > 1) hint.textContent = `Answered ${counted(count, "item")}. Undo takes that back.`;
    }
  }

  /** An answer from before this view may be long ago and out of sight, so it is asked about first. */
  takeBack() {
    const action = this.sheet.lastOwnAction();
    if (!action) return;
    const what = action.count ? `your answer on ${counted(action.count, "item")}` : "your note";
    const undo = () => {
      super.takeBack();
      this.hint.textContent = `Took back ${what}.`;
    };
    if (action.kind) return undo();
    const question = el("div", { dir: "auto" }, `Take back ${what}${action.said ? ` (${action.said})` : ""}, of ${dated(action.at)}?`);
    const choices = span("dlg-choices", button("Esc", "Keep it", () => close()), button("", "Take it back", () => (close(), undo())));
    const close = openDialog(this.root, "Undo", [el("div", {}, question, choices)]);
  }

  begin() {
    const [places, view] = [(window.dlprioPlaces ??= new Map()), JSON.stringify(this.page.request.view)];
    const { sheet, tiles } = this;
    sheet.onArrival = () => this.draw();
    const { focus = 0, ...measures } = places.get(view) ?? {}; // where the visitor left this view
    sheet.moveTo(focus);
    sheet.load([sheet.focus]);
    Object.assign(tiles, measures, { focused: sheet.focus }).layOut();
    this.draw();
    this.takeFocus();
    return () => {
      sheet.onArrival = () => {};
      places.set(view, { focus: sheet.focus, offset: tiles.offset, pitch: tiles.pitch, perRow: tiles.perRow });
    };
  }

  warning() {
    const [problem, way] = super.warning();
    return [problem || (this.sheet.problem ? `${this.sheet.problem} Trying again…` : ""), way];
  }

  drawProgress(waiting) {
    const { sheet } = this;
    const selected = sheet.selected.size > 1 ? [" · ", el("b", {}, sheet.selected.size.toLocaleString("en")), " selected"] : [];
    this.count.replaceChildren(el("b", {}, counted(sheet.items.length, "item")), ...selected);
    [this.only.hidden, this.like.hidden] = [!selected.length, Boolean(selected.length)];
    const wasWaiting = this.waiting;
    this.waiting = waiting;
    if (waiting || !wasWaiting) return;
    sheet.refreshIfStale();
    this.tiles.drawCells();
    this.detail.refresh();
  }
}
