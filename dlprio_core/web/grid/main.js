// Puts the grid together, and ties it to the page.

const FIRST_SCREEN_MS = 2000;
const LAPSED = "Your batch has been idle for so long that others may be given its items. An answer makes it yours again.";
/** Marks what answers nothing, and so still works in a batch that has ended. */
const PASSIVE = { passive: true };

class Grid {
  /** `pending` and `outbox` are as `Sheet` takes them. */
  constructor(root, view, pending, outbox, api, onFinished) {
    Object.assign(this, { root, view, outbox, api, onFinished });
    this.editor = new Editor(this);
    const sheet = (this.sheet = new Sheet(view, pending, outbox, this.editor));
    const { modality, manner, revisit } = view;
    const claims = !revisit && sheet.items[0].claim !== null;
    root.dataset.modality = modality;
    root.toggleAttribute("data-opinions", manner.shows_opinions);
    this.inputs = Object.assign(new Inputs(view, api, this.editor), { onHeard: () => this.drawBar() });
    this.bindings = new Map(allKeys(this).flatMap((binding) => binding.keys.map((key) => [key, binding])));
    this.tiles = new Tiles(sheet, this.inputs, (index, mode) => this.select(index, mode));
    this.detail = new Detail(this);
    this.autoplay = this.keyButton("⇧p", "Autoplay");
    this.count = span("dlg-count");
    this.fill = el("i");
    this.saved = el("span", { class: "dlg-saved", role: "status" });
    this.alert = el("div", { class: "dlg-alert", role: "alert" });
    this.hint = el("div", { class: "dlg-hint", "aria-live": "assertive" });
    this.goOn = button("", "Go on", onFinished);
    this.finish = button("", "Finish batch", () => this.act(() => sheet.finish()));
    this.undo = this.keyButton("z", "Undo");
    this.rest = button("", manner.confirm_words, () => this.confirmRest());
    this.rest.title = "For every unanswered tile that you have scrolled into view";
    const bar = el(
      "div", { class: "dlg-bar" }, span("dlg-progress", this.fill), this.count, this.saved,
      this.undo, claims ? this.rest : null, revisit ? null : this.finish, this.keyButton("?", "Keys"),
    );
    const sound = modality === "audio" ? [this.keyButton("p", "Play"), this.autoplay] : [];
    const legend = el("div", { class: "dlg-legend", "aria-label": "Keys" }, ...this.buttons(this.editor.legend()), ...sound, this.keyButton("n", "Note"));
    root.replaceChildren(bar, this.alert, this.tiles.node, this.hint, this.detail.node, legend);
  }

  keyButton(key, label, style) {
    return button(keyName(key), label, () => this.press(key), style);
  }

  /** Makes the buttons that an editor lists, but for those whose key this task does not have. */
  buttons(listed) {
    return listed.filter((each) => this.bindings.has(each?.key)).map(({ key, label, style }) => this.keyButton(key, label, style));
  }

  allows({ passive = false } = {}) {
    return !this.sheet.finishing && !this.root.hasAttribute("data-loading") && (passive || !this.sheet.ended);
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
    this.answer((item) => ({ kind: this.view.answer_kind, value: choose(item) }), indices);
  }

  /** Calls `open` with the focused item, its label as it stands, and the way to save another. */
  edit(open) {
    const { focus, answers } = this.sheet;
    if (!this.tiles.inSight(focus)) this.tiles.reveal(focus);
    open(this.focused(), answers[focus]?.value || this.focused().claim, (label) => this.giveLabel(() => label, [focus]));
  }

  confirmRest() {
    const confirm = (item) => ({ kind: this.view.answer_kind, value: item[this.view.manner.confirms] });
    this.act(() => this.sheet.answer(confirm, this.tiles.confirmable(), { onlyUnanswered: true }));
  }

  toggleAutoplay() {
    this.autoplaying = !this.autoplaying;
    this.playedLast = null;
    this.autoplay.setAttribute("aria-pressed", this.autoplaying);
    this.draw();
  }

  /** Answers those of the tiles that can be seen. The others stay selected, and come into view. */
  answerVisible(choose, indices) {
    const { sheet, tiles } = this;
    const { free, held } = sift(indices, sheet, tiles);
    sheet.answer(choose, free, { mayFinish: !held.size });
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
    const stopAsking = watchStanding(this.sheet, this.api, (news) => this.hear(news));
    this.draw();
    this.showWhenPictured();
    return () => {
      stopAsking();
      document.removeEventListener("keydown", onKey, true);
      removeEventListener("storage", onOtherTab);
      unwatch();
      this.inputs.close();
      clearInterval(this.asking);
      if (this.outbox.onChange === onChange) this.outbox.onChange = () => {};
    };
  }

  /** The grid appears with its first screen of pictures, so that the first key finds one. */
  async showWhenPictured() {
    const { tiles, root } = this;
    const all = [...this.sheet.items.keys()];
    root.toggleAttribute("data-loading", true);
    const patience = new Promise((resolve) => setTimeout(resolve, FIRST_SCREEN_MS));
    await Promise.race([tiles.pictures(all.filter((index) => tiles.inSight(index))), patience]);
    root.toggleAttribute("data-loading", false);
    if (!document.activeElement?.closest("input, textarea, [role=dialog]")) tiles.node.focus({ preventScroll: true });
    await tiles.pictures(all);
    this.inputs.fetchAhead();
  }

  /** What stands in the way, if anything: the text, and a link or a button. */
  warning() {
    const { sheet, outbox } = this;
    const where = outbox.unwritten.size ? "in this tab, so keep it open," : "in this browser";
    const waiting = outbox.problem ? `${outbox.problem.message} Your answers are kept ${where} and will be sent as soon as they can be.` : "";
    const refused = outbox.refused.length ? `${outbox.refused.length} could not be stored: ${outbox.refused.at(-1)}. Reload the page.` : "";
    if (sheet.ended && !sheet.finishing) return [`${sheet.ended} It takes no more answers. ${waiting || refused || "Those that you gave are stored."}`, this.goOn];
    return [waiting || refused || (sheet.lapsed ? LAPSED : ""), outbox.problem?.signIn && signInLink()];
  }

  draw() {
    this.tiles.draw();
    this.detail.draw();
    if (this.autoplaying && this.playedLast !== this.focused()) this.inputs.play((this.playedLast = this.focused()));
    this.drawBar();
  }

  drawBar() {
    const { sheet, outbox } = this;
    const [{ answered, found }, waiting] = [sheet.counts(), outbox.keys().length];
    const { find, confirm_words } = sheet.view.manner;
    const finds = sheet.items[0].claim === null || !find ? [] : [" · ", el("b", {}, `${found}`), found === 1 ? ` ${find}` : ` ${find}s`];
    this.count.replaceChildren(el("b", {}, `${answered}`), ` of ${sheet.items.length} answered`, ...finds);
    this.fill.style.width = `${(100 * answered) / sheet.items.length}%`;
    this.saved.textContent = outbox.problem ? `${waiting} waiting` : waiting ? "Saving…" : outbox.refused.length || sheet.ended ? "" : "✓ Saved";
    const [warning, way] = this.warning();
    if (warning !== this.warned) {
      // The alert takes its height from the grid, and must not hide the tile that the next key is for.
      const wasInSight = this.tiles.inSight(sheet.focus);
      this.alert.replaceChildren(...[(this.warned = warning), way].filter(Boolean));
      if (wasInSight && !this.tiles.inSight(sheet.focus)) this.tiles.reveal(sheet.focus);
    }
    const rest = this.tiles.confirmable().length;
    this.rest.lastChild.textContent = `${confirm_words} (${rest} ${sheet.view.modality === "audio" ? "heard" : "seen"})`;
    this.finish.disabled = Boolean(sheet.ended);
    this.rest.disabled = this.finish.disabled || !rest;
    this.undo.disabled = this.finish.disabled || !sheet.lastOwnAction();
    this.root.toggleAttribute("data-locked", sheet.finishing || Boolean(sheet.ended));
    if (sheet.finishing && !waiting && !this.asking) {
      this.onFinished();
      this.asking = setInterval(this.onFinished, 3000); // the page's socket may have been down
    }
  }
}

/** Fill the window below the grid's top edge, which moves when a banner comes or goes. */
function fitToWindow(root) {
  const fit = () => {
    const scrolled = root.closest("[data-testid=stMain]")?.scrollTop ?? 0;
    root.style.height = `${Math.max(420, innerHeight - root.getBoundingClientRect().top - scrolled - 12)}px`;
  };
  const observer = new ResizeObserver(() => requestAnimationFrame(fit));
  observer.observe(root.closest("[data-testid=stMainBlockContainer]") ?? document.body);
  addEventListener("resize", fit);
  fit();
  return () => (observer.disconnect(), removeEventListener("resize", fit));
}

/** Streamlit's dialog for a lost connection would take the keys, but the grid needs no connection. */
function dismissConnectionErrors() {
  const observer = new MutationObserver(() => {
    const dialog = document.querySelector("[data-testid=stDialog]");
    if (dialog?.textContent.startsWith("Connection error")) dialog.querySelector("button[aria-label=Close]")?.click();
  });
  observer.observe(document.body, { childList: true, subtree: true });
  return () => observer.disconnect();
}

function mount(parent, { token, batch, owner, revisit }, onFinished) {
  const root = el("div", { class: "dlg" });
  parent.append(root);
  const [api, outbox, stops] = [new Api(token), Outbox.of(token, owner), [fitToWindow(root), dismissConnectionErrors()]];
  let stopped = false;
  const load = async () => {
    const pending = outbox.pending();
    const view = await api.call(`batches/${batch}${revisit ? "/answered" : ""}`).catch((error) => error);
    if (stopped) return;
    if (view instanceof Error) {
      root.replaceChildren(el("div", { class: "dlg-alert", role: "alert" }, `${view.message} Trying again…`, view.signIn ? signInLink() : null));
      return setTimeout(load, RETRY_MS);
    }
    if (!view.items.length) {
      if (revisit) return root.replaceChildren("You have no answers in this batch.");
      outbox.add({ uid: randomUid(), batch, kind: "finish" }); // others have settled all of it
      const asking = setInterval(onFinished, RETRY_MS);
      return stops.push(() => clearInterval(asking));
    }
    stops.push(new Grid(root, view, pending, outbox, api, onFinished).start());
    outbox.flush();
  };
  load();
  return () => {
    stopped = true;
    stops.forEach((stop) => stop());
    root.remove();
  };
}

// Streamlit calls this again on reruns. A grid that is already showing this batch stays as it is.
export default function ({ parentElement, data, setTriggerValue }) {
  let live = window.dlprioGrid;
  if (live?.parent !== parentElement || live.batch !== data.batch) {
    live?.stop();
    live = window.dlprioGrid = { parent: parentElement, batch: data.batch };
    live.stop = mount(parentElement, data, () => live.trigger("finished", Date.now()));
  }
  live.trigger = setTriggerValue;
  return () => {
    live.stop();
    if (window.dlprioGrid === live) window.dlprioGrid = null;
  };
}
