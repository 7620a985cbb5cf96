// A batch's state: the answers follow from a list of actions, and an undo takes one off it.

class Sheet {
  /** `pending` was read from the outbox before `view` was fetched, so nothing falls between. */
  constructor(view, pending, outbox, editor) {
    Object.assign(this, { view, outbox, editor, items: view.items, actions: view.actions });
    this.indexOf = new Map(this.items.map((item, index) => [item.position, index]));
    this.finishing = false;
    // Why the batch is no longer this person's; and whether it is, but has been idle for too long.
    [this.ended, this.lapsed] = [null, false];
    // In adjudication: the tiles that others have settled, and those whose opinions are unread.
    [this.revision, this.settled, this.changed] = [view.revision, new Set(), new Set()];
    this.kept = new Set(view.revisit ? view.stored : []);
    const stored = new Set(view.stored);
    for (const event of pending) {
      if (event.batch === view.uid && (!stored.has(event.uid) || event.kind === "finish")) this.apply(event);
    }
    this.derive();
    this.moveTo(Math.max(0, this.nextUnanswered(-1)));
  }

  apply(event) {
    const known = this.actions.some(({ uid }) => uid === event.uid);
    if (event.kind === "answer" && !known) this.actions.push({ ...event, own: true });
    if (event.kind === "undo") this.actions = this.actions.filter(({ uid }) => uid !== event.undoes);
    if (event.kind === "note") (this.items[this.indexOf.get(event.position)] ?? {}).note = event.text;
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

  send(fields) {
    const event = { uid: randomUid(), batch: this.view.uid, ...fields };
    this.outbox.add(event);
    if (event.kind === "answer") this.lapsed = false;
    this.apply(event);
    this.derive();
  }

  /** "open", "settled", "right", "wrong", "named" where the tile claims nothing, or a special answer's kind. */
  state(index) {
    const answer = this.answers[index];
    if (!answer) return this.settled.has(index) ? "settled" : "open";
    if (answer.kind !== this.view.answer_kind) return answer.kind;
    if (this.items[index].claim === null) return "named";
    return this.editor.differs(answer.value, this.items[index].claim) ? "wrong" : "right";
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
    else this.selected.add(index);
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
    this.send({ kind: "undo", undoes: action.uid });
    this.moveTo(Math.min(...(action.given ?? action.entries).map((entry) => this.indexOf.get(entry.position) ?? 0)));
  }

  note(text) {
    const item = this.items[this.focus];
    if (text !== item.note) this.send({ kind: "note", position: item.position, text });
  }

  finish() {
    if (!this.finishing) this.send({ kind: "finish" });
  }
}
