// The large view of the focused item, with its neighbours and the answer buttons.

// Someone in a run of quick keys needs no neighbours until they pause.
const [NEIGHBOUR_DELAY_MS, PAUSE_MS] = [90, 250];

class Detail {
  constructor(grid) {
    const { sheet, api, inputs } = grid;
    Object.assign(this, { grid, sheet, api, inputs, fetched: new Map() });
    this.top = el("div", { class: "dlg-top" });
    this.answers = el("div", { class: "dlg-answers" });
    this.near = el("div", { class: "dlg-near" });
    const { guidelines } = sheet.view;
    const guide = guidelines ? el("details", { class: "dlg-guide", open: "" }, el("summary", { tabindex: -1 }, "Guidelines"), el("p", { dir: "auto" }, guidelines)) : null;
    this.node = el("aside", { class: "dlg-detail", "aria-label": "Focused item" }, this.top, this.answers, guide, this.near);
  }

  draw() {
    const { sheet, grid } = this;
    const item = sheet.items[sheet.focus];
    if (!item) return; // it has yet to arrive
    const shown = JSON.stringify([sheet.focus, sheet.selected.size, item.note, item.reason, sheet.claimOf(item)]);
    if (shown === this.drawn) return;
    this.drawn = shown;
    const { modality, side } = sheet.view;
    const fact = (name, value) => (value === null ? [] : [el("dt", {}, name), el("dd", {}, ...(typeof value === "string" ? breakable(value) : [value]))]);
    const { label, predicted } = grid.editor.facts(item);
    const marks = (item.badges ?? []).flatMap((mark) => fact(mark.title, badge(mark)));
    const facts = [...fact("Given label", label), ...fact("Prediction", predicted), ...marks];
    const input = item.hash && this.inputs.show(item, modality === "audio" || side > 256 ? "large" : "tile");
    if (modality === "image") Object.assign(input, { title: "Full resolution (f)", onclick: () => grid.press("f") });
    const seed = item.seed && el("figure", { class: "dlg-seed" }, this.inputs.show(item.seed, "tile", item.seed.split), el("figcaption", {}, "Its seed: ", el("b", {}, item.seed.label)));
    const { engineer, split, total } = sheet.view;
    const opens = engineer && total === undefined && !item.seed;
    const id = opens ? el("a", { role: "link", title: "Open it with its history", onclick: () => grid.open(split, item.id) }, item.id) : item.id;
    this.top.toggleAttribute("data-seeded", Boolean(seed));
    this.top.replaceChildren(
      input,
      seed || "",
      el("dl", {}, ...facts, el("dt", {}, "Item"), el("dd", { class: "dlg-id" }, id)),
      item.reason === null ? "" : el("p", { class: "dlg-reason" }, item.reason),
      item.note ? el("p", { class: "dlg-note" }, `✎ ${item.note}`) : "",
    );
    this.answers.replaceChildren(...grid.buttons(grid.editor.buttons({ ...item, claim: sheet.claimOf(item) }, sheet.selected.size)), ...grid.editor.guidance(item));
    if (this.shown !== item) this.showMore((this.shown = item));
  }

  pathOf(item) {
    return `batches/${this.sheet.view.uid}/${item.position}/neighbours`;
  }

  /** Fetches and draws what the tile did not bring. */
  showMore(item, isNew = true) {
    clearTimeout(this.timer);
    const delay = performance.now() - this.movedAt < PAUSE_MS ? PAUSE_MS : NEIGHBOUR_DELAY_MS;
    this.movedAt = performance.now();
    if (this.fetched.has(item)) return this.drawMore(this.fetched.get(item));
    if (isNew) this.near.replaceChildren();
    const timer = (this.timer = setTimeout(async () => {
      const more = await this.api.call(this.pathOf(item)).catch(() => null);
      if (!more || timer !== this.timer) return;
      this.fetched.set(item, more);
      if (this.shown === item) this.drawMore(more);
    }, delay));
  }

  drawMore(groups) {
    const picture = (split, near) => {
      const shown = Object.assign(this.inputs.show(near, "tile", split), { title: `${near.id}: ${near.label}` });
      const onclick = ({ target }) => target.closest("button") || this.grid.open(split, near.id);
      return this.sheet.view.engineer ? Object.assign(shown, { role: "link", onclick }) : shown;
    };
    this.near.replaceChildren(
      ...groups
        .filter((group) => group.items.length)
        .flatMap(({ name, split, items }) => [
          el("p", {}, "Nearest items", name && " labelled ", el("b", {}, name)),
          el("div", {}, ...items.map((near) => picture(split, near))),
        ]),
    );
  }
}
