// A batch's state: the answers follow from a list of actions, and an undo takes one off it.

class Sheet extends TileSelection {
  /** `pending` was read from the outbox before `view` was fetched, so nothing falls between. */
  constructor(view, pending, outbox, editor) {
    super(view, outbox, editor, view.items);
    [this.actions, this.revision] = [view.actions, view.revision];
    this.indexOf = new Map(this.items.map((item, index) => [item.position, index]));
    this.finishing = false;
    // Why the batch is no longer this person's; and whether it is, but has been idle for too long.
    [this.ended, this.lapsed] = [null, false];
    this.kept = new Set(view.revisit ? view.stored : []);
    const stored = new Set(view.stored);
    for (const event of pending) {
      if (event.batch === view.uid && (!stored.has(event.uid) || ["finish", "reopen"].includes(event.kind))) this.apply(event);
    }
    this.derive();
    this.moveTo(Math.max(0, this.nextUnanswered(-1)));
  }

  apply(event) {
    const known = this.actions.some(({ uid }) => uid === event.uid);
    if (event.kind === "answer" && !known) this.actions.push({ ...event, own: true });
    const itemAt = (position) => this.items[this.indexOf.get(position)] ?? {};
    if (event.kind === "note" && !known) {
      this.actions.push({ uid: event.uid, own: true, entries: [], noted: event.position, before: itemAt(event.position).note });
      itemAt(event.position).note = event.text;
    }
    if (event.kind === "undo") {
      const undone = this.actions.find(({ uid }) => uid === event.undoes);
      if (undone?.noted !== undefined) itemAt(undone.noted).note = undone.before;
      this.actions = this.actions.filter((action) => action !== undone);
    }
    if (event.kind === "reopen") this.finishing = false;
    if (event.kind === "finish") this.finishing = !this.view.revisit;
  }

  derive() {
    this.answers = this.items.map(() => null);
    for (const entry of this.actions.flatMap((action) => action.entries)) {
      if (this.indexOf.has(entry.position)) this.answers[this.indexOf.get(entry.position)] = entry;
    }
  }

  /** Takes in what has become of the batch. Returns how many rulings it has had to take off. */
  hear({ ended, lapsed, revision, items = [], outdated = {}, undone = [] }) {
    Object.assign(this, { ended, lapsed, revision });
    for (const { position, settled, reason, suggested } of items) {
      const index = this.indexOf.get(position);
      if (index === undefined) continue;
      if (reason !== this.items[index].reason) this.changed.add(index);
      Object.assign(this.items[index], { reason, suggested });
      settled ? this.settled.add(index) : this.settled.delete(index);
    }
    this.actions = this.actions.filter(({ uid }) => !undone.includes(uid));
    let late = 0;
    // A late answer no longer marks its tile, but its action stays, as the next one to undo.
    for (const action of this.actions.filter(({ uid }) => uid in outdated && !this.kept.has(uid))) {
      action.given ??= action.entries;
      late += action.entries.length;
      action.entries = action.given.filter(({ position }) => !outdated[action.uid].includes(position));
      late -= action.entries.length;
    }
    this.derive();
    return late;
  }

  answerAt(index) {
    return this.answers[index];
  }

  counts() {
    const finds = this.view.manner.dropped_are_finds ? ["wrong", "unusable", "ambiguous"] : ["wrong"];
    const states = this.items.map((_, index) => this.state(index));
    return {
      answered: states.filter((state) => state !== "open" && state !== "settled").length,
      found: states.filter((state) => finds.includes(state)).length,
    };
  }

  nextUnanswered(after) {
    const isOpen = (index) => !this.answers[index] && !this.settled.has(index);
    const later = this.items.findIndex((_, index) => index > after && isOpen(index));
    return later >= 0 ? later : this.items.findIndex((_, index) => isOpen(index));
  }

  /** One action for all of `indices`. `choose` gives each item's { kind, value }. */
  answer(choose, indices, { onlyUnanswered = false, mayFinish = true } = {}) {
    if (!indices.length || indices.some((i) => choose(this.items[i]).value === null)) return; // blind
    const wasOpen = this.nextUnanswered(-1) >= 0;
    const entries = indices.map((i) => ({ position: this.items[i].position, ...choose(this.items[i]) }));
    this.send({ kind: "answer", entries, only_unanswered: onlyUnanswered, seen: this.revision });
    const next = this.nextUnanswered(Math.max(...indices));
    this.moveTo(next >= 0 ? next : Math.max(...indices) + 1);
    if (mayFinish && wasOpen && next < 0 && !this.view.revisit) this.finish();
  }

  lastOwnAction() {
    // On a revisit, undo takes back the changes, and not the verdicts that one came to look at.
    return this.actions.findLast((action) => action.own && !this.kept.has(action.uid));
  }

  undo() {
    const action = this.lastOwnAction();
    if (!action) return;
    if (this.finishing) this.send({ kind: "reopen" });
    this.send({ kind: "undo", undoes: action.uid });
    const positions = action.noted === undefined ? (action.given ?? action.entries).map(({ position }) => position) : [action.noted];
    this.moveTo(Math.min(...positions.map((position) => this.indexOf.get(position) ?? 0)));
  }

  note(text) {
    const item = this.items[this.focus];
    if (text !== item.note) this.send({ kind: "note", position: item.position, text });
  }

  /** Proposes a new class for the selected items. */
  propose(name) {
    for (const index of this.selected) this.send({ kind: "proposal", position: this.items[index].position, text: name });
  }

  finish() {
    if (!this.finishing) this.send({ kind: "finish" });
  }
}
