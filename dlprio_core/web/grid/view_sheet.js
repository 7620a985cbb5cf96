// The items of a view, which arrive a page at a time, and the answers given on them in place.

const PAGE = 100;

class ViewSheet extends TileSelection {
  /** `fetchTiles(start, count)` resolves to tiles. `items` has gaps where none has arrived. */
  constructor(view, pending, outbox, editor, fetchTiles) {
    super(view, outbox, editor, new Array(view.total));
    Object.assign(this, { fetchTiles, actions: view.actions, asked: new Map(), arrived: new Set(), onArrival: () => {} });
    pending.filter(({ batch }) => batch === view.uid).forEach((event) => this.apply(event));
    this.derive();
    this.moveTo(0);
  }

  apply(event) {
    if (event.kind === "undo") this.isStale = true;
    this.actions = this.actions.filter(({ uid }) => uid !== event.uid && uid !== event.undoes);
    if (event.kind !== "undo") this.actions.push({ ...event, count: event.entries?.length ?? 0 });
  }

  derive() {
    this.answers = new Map(this.actions.flatMap(({ entries = [] }) => entries.map((entry) => [entry.id, entry])));
    const notes = new Map(this.actions.filter(({ kind }) => kind === "note").map(({ id, text }) => [id, text]));
    for (const index of this.arrived) this.items[index].note = notes.get(this.items[index].id) ?? this.items[index].storedNote;
  }

  answerAt(index) {
    const item = this.items[index];
    return item && (this.answers.get(item.id) ?? item.answer);
  }

  /** That is the label as it stands, so that confirming many takes no correction back. */
  claimOf(item) {
    const answer = this.answers.get(item.id) ?? item.answer;
    if (!answer) return item.claim;
    return answer.kind === this.view.answer_kind ? answer.value : this.selected.size > 1 && answer.kind !== "unsure" ? null : item.claim;
  }

  /** Fetches the pages of these items, unless they have been asked for. */
  load(indices) {
    for (const page of new Set([...indices].map((index) => Math.floor(index / PAGE)))) {
      if (this.asked.has(page)) continue;
      const request = this.fetchTiles(page * PAGE, PAGE);
      this.asked.set(page, request);
      const isWanted = () => this.asked.get(page) === request;
      request.then(
        (tiles) => isWanted() && this.take(page * PAGE, tiles),
        (error) => {
          this.problem = error.message;
          this.onArrival();
          setTimeout(() => isWanted() && (this.asked.delete(page), this.onArrival()), RETRY_MS);
        },
      );
    }
  }

  /** A place keeps the item that it has shown, even if the server has since found another order. */
  take(start, tiles) {
    tiles.forEach((tile, step) => {
      const item = (this.items[start + step] ??= tile);
      if (item.id === tile.id) Object.assign(item, tile, { storedNote: tile.note });
      this.arrived.add(start + step);
    });
    this.problem = null;
    this.derive();
    this.onArrival();
  }

  /** Only the server knows what stood before an undone answer, so the pages are fetched again. */
  refreshIfStale() {
    if (this.isStale) this.asked.clear();
    this.isStale = false;
  }

  /** Returns how many items it has answered. Those for which `choose` has no label are left out. */
  answer(choose, indices) {
    const all = indices.map((position) => ({ position, id: this.items[position].id, key: this.items[position].key, ...choose(this.items[position]) }));
    const entries = all.filter(({ value }) => value !== null);
    if (!entries.length) return 0;
    this.send({ kind: "answer", entries });
    this.moveTo(this.focus + (indices.length === 1));
    return entries.length;
  }

  lastOwnAction() {
    return this.actions.at(-1);
  }

  undo() {
    const action = this.lastOwnAction();
    if (!action) return;
    this.send({ kind: "undo", undoes: action.uid });
    const first = action.entries?.[0] ?? action;
    if (first.id !== undefined && this.items[first.position]?.id === first.id) this.moveTo(first.position);
  }

  note(text) {
    const { id, key, note } = this.items[this.focus];
    if (text !== note) this.send({ kind: "note", position: this.focus, id, key, text });
  }
}
