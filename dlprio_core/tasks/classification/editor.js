// Choosing a class: by its key, by a search, or by taking the one that the tile names.

const MOST_MATCHES = 50;
const LIKELY_KEYS = [..."qwert"];

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_\-./]+/g, " ").trim();

/** Lists exact matches first, then names that start with the text, that hold it, or that hold all of its words. */
function matchingClasses(classes, typed) {
  const query = fold(typed);
  const order = (name) => {
    const folded = fold(name);
    const tests = [name === typed, folded === query, folded.startsWith(query), folded.includes(query), query.split(" ").every((word) => folded.includes(word))];
    return tests.indexOf(true);
  };
  const ranked = classes.map((name) => [order(name), name]).filter(([rank]) => rank >= 0);
  return ranked.sort((a, b) => a[0] - b[0]).slice(0, MOST_MATCHES).map(([, name]) => name);
}

/** Shows a class's description and examples, which are fetched once. */
class ClassGuide {
  constructor(grid) {
    Object.assign(this, { grid, descriptions: new Map(grid.view?.descriptions), examples: new Map() });
  }

  /** Returns an element, into which the examples come if it is still on the page a moment later. */
  show(name) {
    const { api, inputs } = this.grid;
    const shelf = el("div");
    setTimeout(async () => {
      if (!shelf.isConnected) return;
      if (!this.examples.has(name)) this.examples.set(name, api.call(`classes/examples?${new URLSearchParams({ name })}`));
      const found = await this.examples.get(name).catch(() => void this.examples.delete(name));
      shelf.append(...(found?.items ?? []).map((item) => inputs.show(item, "tile", found.split)));
    }, NEIGHBOUR_DELAY_MS);
    return el("section", { class: "dlg-near" }, el("p", { dir: "auto" }, el("b", {}, name), " ", this.descriptions.get(name)), shelf);
  }
}

/** Opens a search. `pick(name)` takes a class, and `extras(typed)` lists the elements below the matches. */
function searchClasses(editor, title, { pick, extras, onShiftEnter }) {
  const { root, view } = editor.grid;
  const first = editor.grid.focused().likely ?? [];
  let [matches, active] = [[], 0];
  const [list, about, below] = [el("div", { role: "listbox", class: "dlg-matches" }), el("div", { class: "dlg-about" }), span("dlg-choices")];
  const describe = (name) => about.replaceChildren(name === undefined ? "" : editor.guide.show(name));
  const draw = () => {
    const option = (name, i) => el("div", { role: "option", "aria-selected": i === active, onclick: () => pick(name), onmouseenter: () => describe(name) }, name);
    list.replaceChildren(...(matches.length ? matches.map(option) : [el("p", {}, "No class matches.")]));
    list.children[active].scrollIntoView({ block: "nearest" });
    describe(matches[active]);
  };
  const search = (typed = input.value) => {
    if (typed !== input.value) input.value = typed;
    [matches, active] = [matchingClasses([...new Set([...first.filter((name) => view.classes.includes(name)), ...view.classes])], typed), 0];
    below.replaceChildren(...extras(typed.trim().toWellFormed()));
    draw();
    input.focus();
  };
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (!step && event.shiftKey) return onShiftEnter(input.value.trim().toWellFormed());
    if (!matches.length) return;
    if (!step) return pick(matches[active]);
    active = (active + step + matches.length) % matches.length;
    draw();
  };
  const input = el("input", { "aria-label": "Class", placeholder: "Type a class, then Enter", maxlength: 200, oninput: () => search(), onkeydown });
  const close = openDialog(root, title, [el("div", { class: "dlg-search" }, input, list, about, below)]);
  search();
  return { close, search, below };
}

class Editor extends PlainEditor {
  guide = new ClassGuide(this.grid);

  offer(item) {
    return item.claim === null ? "Class?" : super.offer(item);
  }

  keys() {
    const likely = (key) => this.choose(this.grid.focused().likely?.[LIKELY_KEYS.indexOf(key)]);
    return [
      { keys: ["Enter"], help: "It is the other class that the tile names; if it names none, search", run: () => this.takeSuggestion() },
      { keys: [..."0123456789"], name: "0–9", help: "The class on that key, in the legend", run: (digit) => this.choose(this.view.pinned[digit]) },
      ...(this.view.classes.length > 10 ? [{ keys: LIKELY_KEYS, name: "q–t", help: "One of this item's likeliest classes, in the panel", run: likely }] : []),
      { keys: ["/"], help: `Search the classes, or ${this.view.engineer ? "add" : "propose"} one`, run: () => this.edit() },
      { keys: ["."], help: "Repeat the last class", run: () => this.choose(this.lastClass) },
      { keys: ["⇧m"], help: "Say which classes fit, where several do", run: () => this.chooseSeveral() },
    ];
  }

  buttons(item, count) {
    const about = (name) => this.guide.descriptions.get(name);
    const search = { key: "/", label: "Which class", style: item.claim === null ? "dlg-wide dlg-whole" : "dlg-wide" };
    const other = { key: "Enter", label: count > 1 ? "Each is its other class" : item.suggested, style: "dlg-wide dlg-no" };
    const specials = ["unusable", "ambiguous", "unsure"].map(specialButton);
    const likely = (item.likely ?? []).map((name, i) => ({ key: LIKELY_KEYS[i], label: count > 1 ? `All ${count} are ${name}` : name, style: "dlg-likely", about: about(name) }));
    return [this.rightButton(item, count, item.claim), item.suggested === null ? search : other, ...specials, ...likely];
  }

  guidance({ claim, suggested }) {
    const described = [...new Set([claim, suggested])].filter((name) => this.guide.descriptions.has(name));
    return described.map((name) => el("p", { class: "dlg-whole", dir: "auto" }, el("b", {}, name), " ", this.guide.descriptions.get(name)));
  }

  legend() {
    const digits = this.view.pinned.map((name, digit) => ({ key: `${digit}`, label: name, about: this.guide.descriptions.get(name) }));
    return [...digits.filter(({ label }) => label !== null), { key: "/", label: "Search" }, { key: "⇧m", label: "Which fit" }];
  }

  takeSuggestion() {
    this.lastClass = this.grid.focused().suggested ?? this.lastClass;
    super.takeSuggestion();
  }

  /** Enter never makes a class, so that a slip of the fingers cannot. */
  edit() {
    const { view, grid } = this;
    const isNew = (typed) => typed && !view.classes.some((name) => fold(name) === fold(typed));
    const pick = (name) => (dialog.close(), this.choose(name));
    const add = async (name) => {
      const added = await grid.api.call("classes", { name }).catch(({ message }) => dialog.below.replaceChildren(el("p", { role: "alert" }, message)));
      if (added) view.classes = added.classes;
      if (added && dialog.below.isConnected) pick(added.name);
    };
    const propose = (name) => {
      dialog.close();
      grid.act(() => grid.sheet.propose(name));
      grid.answer(() => ({ kind: "unsure", value: "" }));
      grid.hint.textContent ||= "Proposed. Until an engineer decides, your answer is “unsure”.";
    };
    const make = (typed) => isNew(typed) && (view.engineer ? add : propose)(typed);
    const extras = (typed) => (isNew(typed) ? [button("⇧Enter", `${view.engineer ? "Add" : "Propose"} the class “${typed}”`, () => make(typed))] : []);
    const dialog = searchClasses(this, "Search the classes", { pick, extras, onShiftEnter: make });
    const learn = ({ classes }) => {
      if (JSON.stringify(classes) === JSON.stringify(view.classes)) return;
      view.classes = classes; // an engineer has changed them meanwhile
      if (dialog.below.isConnected) dialog.search();
    };
    grid.api.call("classes/names").then(learn, () => {});
  }

  chooseSeveral() {
    const fits = new Set();
    const save = () => {
      if (fits.size < 2) return;
      dialog.close();
      this.grid.answer(() => ({ kind: "ambiguous", value: "", fits: [...fits] }));
    };
    const pick = (name) => (fits.delete(name) || (fits.size < MOST_MATCHES && fits.add(name)), dialog.search(""));
    const extras = () => [
      ...[...fits].map((name) => button("✕", name, () => pick(name))),
      Object.assign(button("⇧Enter", fits.size < 2 ? "Choose at least two" : `These ${fits.size} fit`, save), { disabled: fits.size < 2 }),
    ];
    const dialog = searchClasses(this, "Which classes fit", { pick, extras, onShiftEnter: save });
  }

  choose(name) {
    if (typeof name !== "string") return;
    this.lastClass = name;
    this.grid.giveLabel(() => name);
  }
}
