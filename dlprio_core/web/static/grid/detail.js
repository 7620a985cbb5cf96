// The large view of the focused item, with its neighbours and the answer buttons.

const NEIGHBOUR_DELAY_MS = 90; // someone holding an arrow key needs none of them

class Detail {
  constructor(sheet, api, commands) {
    Object.assign(this, { sheet, api, commands, fetched: new Map() });
    this.top = el("div", { class: "dlg-top" });
    this.answers = el("div", { class: "dlg-answers" });
    this.near = el("div", { class: "dlg-near" });
    this.node = el("aside", { class: "dlg-detail", "aria-label": "Focused item" }, this.top, this.answers, this.near);
  }

  draw() {
    const { sheet, commands } = this;
    const item = sheet.items[sheet.focus];
    const look = JSON.stringify([sheet.focus, sheet.selected.size, item.note]);
    if (look === this.drawn) return;
    this.drawn = look;
    const many = sheet.selected.size > 1;
    const fact = (name, value) => (value === null ? [] : [el("dt", {}, name), el("dd", {}, value)]);
    const facts = [...fact("Given label", item.label), ...fact("Prediction", item.predicted), ...fact("Monitor verdict", badge(item))];
    const source = item.hash && this.api.image(sheet.view.split, item.hash, sheet.view.side > 256 ? "large" : "tile");
    this.top.replaceChildren(
      source ? el("img", { src: source, alt: item.id, title: "Full resolution (f)", onclick: commands.full }) : "",
      el("dl", {}, ...facts, el("dt", {}, "Item"), el("dd", { class: "dlg-id" }, item.id)),
      el("p", { class: "dlg-reason" }, item.reason),
      item.note ? el("p", { class: "dlg-note" }, `✎ ${item.note}`) : "",
    );
    this.answers.replaceChildren(
      button("Space", many ? `All ${sheet.selected.size} are right` : item.claim, commands.right, "dlg-wide dlg-yes"),
      button("Enter", many ? "Each is its other class" : item.suggested, commands.other, "dlg-wide dlg-no"),
      button("x", SPECIAL.unusable, commands.unusable),
      button("m", SPECIAL.ambiguous, commands.ambiguous),
      button("s", SPECIAL.unsure, commands.unsure),
    );
    if (this.shown !== item) this.showNeighbours((this.shown = item));
  }

  showNeighbours(item) {
    clearTimeout(this.timer);
    if (this.fetched.has(item)) return this.drawNeighbours(this.fetched.get(item));
    this.near.replaceChildren();
    this.timer = setTimeout(async () => {
      const path = `batches/${this.sheet.view.uid}/${item.position}/neighbours`;
      const groups = await this.api.call(path).catch(() => null);
      if (groups) this.fetched.set(item, groups);
      if (groups && this.shown === item) this.drawNeighbours(groups);
    }, NEIGHBOUR_DELAY_MS);
  }

  drawNeighbours(groups) {
    const picture = (split, { id, hash }) =>
      hash ? el("img", { src: this.api.image(split, hash, "tile"), alt: id, title: id }) : span("dlg-bare", id);
    this.near.replaceChildren(
      ...groups
        .filter((group) => group.items.length)
        .flatMap(({ name, split, items }) => [
          el("p", {}, "Nearest items labelled ", el("b", {}, name)),
          el("div", {}, ...items.map((near) => picture(split, near))),
        ]),
    );
  }
}
