// Puts the grid together, and ties it to the page.

const FIRST_SCREEN_MS = 2000;
const LAPSED = "Your batch has been idle for so long that others may be given its items. An answer makes it yours again.";
/** The commands that answer nothing, and so still work in a batch that has ended. */
const LOOKING = ["select", "unpick", "full", "play", "autoplay", "help", "saveNote"];

class Review {
  constructor(root, sheet, api, onFinished) {
    Object.assign(this, { root, sheet, api, onFinished, outbox: sheet.outbox });
    const commands = (this.commands = this.makeCommands());
    const { modality, regression, revisit } = sheet.view;
    const claims = !revisit && sheet.items[0].claim !== null;
    Object.assign(root.dataset, { modality, queue: sheet.view.queue });
    this.inputs = Object.assign(new Inputs(sheet.view, api), { onHeard: () => this.drawBar() });
    this.tiles = new Tiles(sheet, this.inputs, commands.select);
    this.detail = new Detail(sheet, api, this.inputs, commands);
    this.autoplay = button("⇧p", "Autoplay", commands.autoplay);
    this.count = span("dlg-count");
    this.fill = el("i");
    this.saved = el("span", { class: "dlg-saved", role: "status" });
    this.alert = el("div", { class: "dlg-alert", role: "alert" });
    this.hint = el("div", { class: "dlg-hint", "aria-live": "assertive" });
    this.goOn = button("", "Go on", onFinished);
    this.finish = button("", "Finish batch", commands.finish);
    this.undo = button("z", "Undo", commands.undo);
    this.rest = button("", "Confirm the rest", commands.confirmRest);
    this.rest.title = "For every unanswered tile that you have scrolled into view";
    const bar = el(
      "div", { class: "dlg-bar" }, span("dlg-progress", this.fill), this.count, this.saved,
      this.undo, claims ? this.rest : null, revisit ? null : this.finish, button("?", "Keys", commands.help),
    );
    const pinned = [...Array(10).keys()].filter((digit) => sheet.view.pinned[digit] !== null);
    const legend = el(
      "div", { class: "dlg-legend", "aria-label": "Classes" },
      ...pinned.map((digit) => button(`${digit}`, sheet.view.pinned[digit], () => commands.choose(sheet.view.pinned[digit]))),
      ...(modality === "audio" ? [button("p", "Play", commands.play), this.autoplay] : []),
      regression ? null : button("/", "Search", commands.search), button("n", "Note", commands.note),
    );
    root.replaceChildren(bar, this.alert, this.tiles.node, this.hint, this.detail.node, legend);
  }

  /** Answers those of the tiles that can be seen. The others stay selected, and come into view. */
  answer(choose, indices = [...this.sheet.selected]) {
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

  makeCommands() {
    const { sheet, root } = this;
    const item = () => sheet.items[sheet.focus];
    const { regression } = sheet.view;
    const asClass = (value) => ({ kind: regression ? "values" : "class", value });
    const special = (kind) => () => this.answer(() => ({ kind, value: "" }));
    const actions = {
      select: (index, mode) => sheet.select(index, mode),
      unpick: () => sheet.moveTo(sheet.focus),
      right: () => this.answer(({ claim }) => asClass(claim)),
      other: () => {
        if (regression) return this.answer(({ claim }) => ({ kind: "wrong", value: claim }));
        if (item().suggested === null) return this.commands.search();
        this.lastClass = item().suggested;
        this.answer(({ suggested }) => asClass(suggested));
      },
      choose: (name) => {
        if (typeof name !== "string") return;
        this.lastClass = name;
        this.answer(() => asClass(name));
      },
      repeat: () => actions.choose(this.lastClass),
      unusable: special("unusable"),
      ambiguous: special("ambiguous"),
      unsure: special("unsure"),
      undo: () => sheet.undo(),
      confirmRest: () => sheet.answer((item) => asClass(sheet.view.queue === "finds" ? item.suggested : item.claim), this.tiles.confirmable(), { onlyUnanswered: true }),
      finish: () => sheet.finish(),
      search: () => regression || searchClasses(root, sheet.view.classes, this.commands.choose),
      note: () => editNote(root, item(), wrap("saveNote", (text) => sheet.note(text))),
      full: () => item().hash && showFull(root, this.inputs, item()),
      edit: () => {
        const [index, start] = [sheet.focus, sheet.answers[sheet.focus]?.value || item().claim];
        if (!regression) return;
        if (!this.tiles.inSight(index)) this.tiles.reveal(index);
        editValues(root, this.inputs, item(), start, wrap("edit", (text) => this.answer(() => asClass(text), [index])));
      },
      play: () => this.inputs.play(item()),
      autoplay: () => {
        this.playing = this.playing === undefined ? null : undefined;
        this.autoplay.setAttribute("aria-pressed", this.playing === null);
      },
      help: () => showHelp(root),
    };
    const wrap = (name, action) => (...values) => {
      if (sheet.finishing || root.hasAttribute("data-loading") || (sheet.ended && !LOOKING.includes(name))) return;
      this.hint.textContent = "";
      action(...values);
      this.draw();
    };
    return Object.fromEntries(Object.entries(actions).map(([name, action]) => [name, wrap(name, action)]));
  }

  /** Returns the way to stop. */
  start() {
    const onKey = keyHandler(this.sheet, this.tiles, this.commands);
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
    // With autoplay on, `playing` is the item that was played last.
    const item = this.sheet.items[this.sheet.focus];
    if (this.playing !== undefined && this.playing !== item) this.inputs.play((this.playing = item));
    this.drawBar();
  }

  drawBar() {
    const { sheet, outbox } = this;
    const [{ answered, found }, waiting] = [sheet.counts(), outbox.keys().length];
    const noun = (sheet.view.queue === "faults" ? "faults" : "failures").slice(0, found === 1 ? -1 : undefined);
    const finds = sheet.items[0].claim === null || sheet.view.queue === "adjudication" ? [] : [" · ", el("b", {}, `${found}`), ` ${noun}`];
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
    const meaning = sheet.view.queue === "finds" ? "The rest keep their seed's class" : "Confirm the rest";
    this.rest.lastChild.textContent = `${meaning} (${rest} ${sheet.view.modality === "audio" ? "heard" : "seen"})`;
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
    stops.push(new Review(root, new Sheet(view, pending, outbox), api, onFinished).start());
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
