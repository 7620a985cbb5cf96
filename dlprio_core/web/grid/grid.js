// What every grid has: the bar, the tiles, the panel, the legend and the keys.

/** Marks what answers nothing, and so still works in a batch that has ended. */
const PASSIVE = { passive: true };

/** A subclass gives `parts(pending)`, `barButtons()`, `answerVisible()`, `begin()` and `drawProgress()`. */
class Grid {
  /** `pending` and `outbox` are as `Sheet` takes them. `page` holds the ways to call the page. */
  constructor(root, view, pending, outbox, api, page) {
    Object.assign(this, { root, view, outbox, api, page });
    this.editor = new Editor(this);
    const { modality, manner } = view;
    root.dataset.modality = modality;
    root.toggleAttribute("data-opinions", manner.shows_opinions);
    this.inputs = Object.assign(new Inputs(view, api, this.editor), { onHeard: () => this.drawBar() });
    this.layout = new Layout(root, modality, () => (this.tiles.resized(), this.drawBar()));
    const { sheet, TilesKind, DetailKind } = this.parts(pending);
    this.sheet = sheet;
    this.bindings = new Map(allKeys(this).flatMap((binding) => binding.keys.map((key) => [key, binding])));
    const onDrag = (from, to) => this.act(() => sheet.selectBlock(from, to, this.tiles.columns()), PASSIVE);
    this.tiles = new TilesKind(sheet, this.inputs, (index, mode) => this.select(index, mode), onDrag);
    this.detail = new DetailKind(this);
    this.autoplay = this.keyButton("⇧p", "Autoplay");
    this.count = span("dlg-count");
    this.saved = el("span", { class: "dlg-saved", role: "status" });
    this.alert = el("div", { class: "dlg-alert", role: "alert" });
    this.hint = el("div", { class: "dlg-hint", "aria-live": "assertive" });
    this.undo = this.keyButton("z", "Undo");
    this.list = modality === "text" ? this.keyButton("l", "List") : null;
    const sizer = (key, sign, label) => Object.assign(button("", sign, () => this.press(key)), { title: label, ariaLabel: label });
    const sizes = span("dlg-sizes", sizer("-", "−", "Smaller tiles"), sizer("+", "+", "Larger tiles"));
    this.bar = el("div", { class: "dlg-bar" }, this.count, this.saved, this.undo);
    this.bar.append(...[...this.barButtons(), this.list, sizes, this.keyButton("?", "Keys")].filter(Boolean));
    this.legend = el("div", { class: "dlg-legend", "aria-label": "Keys" });
    const sound = modality === "audio" ? [this.keyButton("p", "Play"), this.autoplay] : [];
    this.legend.append(...this.buttons(this.editor.legend()), ...sound, this.keyButton("n", "Note"));
    root.replaceChildren(this.bar, this.alert, this.tiles.node, this.hint, this.detail.node, this.legend);
  }

  keyButton(key, label, style) {
    return button(keyName(key), label, () => this.press(key), style);
  }

  /** Makes the buttons that an editor lists, but for those whose key this task does not have. */
  buttons(listed) {
    return listed.filter((each) => this.bindings.has(each?.key)).map(({ key, label, style, about }) => {
      return Object.assign(this.keyButton(key, label, style), about ? { title: about } : {});
    });
  }

  allows({ passive = false, undoes = false } = {}) {
    return (undoes || !this.sheet.finishing) && !this.root.hasAttribute("data-loading") && (passive || !this.sheet.ended);
  }

  press(key) {
    const binding = this.bindings.get(key);
    if (!this.allows(binding)) return;
    this.hint.textContent = "";
    binding.run(key);
  }

  /** Makes a change to the sheet, if the batch still allows it, and draws the result. */
  act(change, options) {
    if (!this.allows(options)) return;
    this.hint.textContent = "";
    change();
    this.draw();
  }

  focused() {
    return this.sheet.items[this.sheet.focus];
  }

  select(index, mode) {
    this.act(() => this.sheet.select(index, mode), PASSIVE);
  }

  /** Answers the selected tiles. `choose` gives each item's { kind, value }. */
  answer(choose, indices = [...this.sheet.selected]) {
    this.act(() => this.answerVisible(choose, indices));
  }

  /** Does the same where `choose` gives each item's label. */
  giveLabel(choose, indices) {
    this.answer((item) => ({ kind: this.view.answer_kind, value: this.editor.asAnswer(choose(item)) }), indices);
  }

  /** Calls `open` with the focused item, its label as it stands, and the way to save another. */
  edit(open) {
    const { focus } = this.sheet;
    if (!this.tiles.inSight(focus)) this.tiles.reveal(focus);
    open(this.focused(), this.sheet.answerAt(focus)?.value || this.focused().claim, (label) => this.giveLabel(() => label, [focus]));
  }

  toggleAutoplay() {
    this.autoplaying = !this.autoplaying;
    this.playedLast = null;
    this.autoplay.setAttribute("aria-pressed", this.autoplaying);
    this.draw();
  }

  takeBack() {
    this.act(() => this.sheet.undo(), { undoes: true });
  }

  /** Returns the way to stop. */
  start() {
    const onKey = keyHandler(this);
    document.addEventListener("keydown", onKey, true);
    const onOtherTab = ({ key, newValue }) => {
      const event = newValue && key.startsWith(this.outbox.prefix) && JSON.parse(newValue);
      if (event?.batch !== this.sheet.view.uid) return;
      this.sheet.apply(event);
      this.sheet.derive();
      this.draw();
      this.outbox.flush(); // the other tab may close before it has delivered
    };
    addEventListener("storage", onOtherTab);
    const unwatch = this.tiles.watch(() => this.drawBar());
    const onChange = (this.outbox.onChange = () => this.drawBar());
    const end = this.begin();
    return () => {
      end();
      document.removeEventListener("keydown", onKey, true);
      removeEventListener("storage", onOtherTab);
      unwatch();
      this.inputs.close();
      if (this.outbox.onChange === onChange) this.outbox.onChange = () => {};
    };
  }

  takeFocus() {
    if (!document.activeElement?.closest("input, textarea, [role=dialog]")) this.tiles.node.focus({ preventScroll: true });
  }

  /** Says what keeps answers from being stored, if anything. */
  storingProblem() {
    const { outbox } = this;
    const where = outbox.unwritten.size ? "in this tab, so keep it open," : "in this browser";
    if (outbox.problem) return `${outbox.problem.message} Your answers are kept ${where} and will be sent as soon as they can be.`;
    return outbox.refused.length ? `${outbox.refused.length} could not be stored: ${outbox.refused.at(-1)}. Reload the page.` : "";
  }

  /** What stands in the way, if anything: the text, and a link or a button. */
  warning() {
    return [this.storingProblem(), this.outbox.problem?.signIn && signInLink()];
  }

  draw() {
    this.tiles.draw();
    this.detail.draw();
    if (this.autoplaying && this.focused() && this.playedLast !== this.focused()) this.inputs.play((this.playedLast = this.focused()));
    this.drawBar();
  }

  drawBar() {
    const { sheet, outbox } = this;
    const waiting = outbox.keys().length;
    this.saved.textContent = outbox.problem ? `${waiting} waiting` : waiting ? "Saving…" : outbox.refused.length || sheet.ended ? "" : "✓ Saved";
    const [warning, way] = this.warning();
    if (warning !== this.warned) {
      // The alert takes its height from the grid, and must not hide the tile that the next key is for.
      const wasInSight = this.tiles.inSight(sheet.focus);
      this.alert.replaceChildren(...[(this.warned = warning), way].filter(Boolean));
      if (wasInSight && !this.tiles.inSight(sheet.focus)) this.tiles.reveal(sheet.focus);
    }
    this.undo.disabled = Boolean(sheet.ended && !sheet.finishing) || !sheet.lastOwnAction();
    this.list?.setAttribute("aria-pressed", Boolean(this.layout.isList));
    this.drawProgress(waiting);
  }
}
