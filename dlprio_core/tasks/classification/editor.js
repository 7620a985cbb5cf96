// Choosing a class: by its digit, by a search, or by taking the one that the tile names.

const MOST_MATCHES = 50;

/** Lists exact matches first, then names that start with the text, then names that hold it. */
function matchingClasses(classes, typed) {
  const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const query = fold(typed.trim());
  const order = (name) => {
    const at = fold(name).indexOf(query);
    return name === typed ? 0 : fold(name) === query ? 1 : at === 0 ? 2 : at > 0 ? 3 : 4;
  };
  const ranked = classes.map((name) => [order(name), name]).filter(([rank]) => rank < 4);
  return ranked.sort((a, b) => a[0] - b[0]).slice(0, MOST_MATCHES).map(([, name]) => name);
}

function searchClasses(root, classes, choose) {
  let [matches, active] = [[], 0];
  const list = el("div", { role: "listbox", class: "dlg-matches" });
  const pick = (name) => {
    close();
    choose(name);
  };
  const draw = () => {
    const option = (name, i) => el("div", { role: "option", "aria-selected": i === active, onclick: () => pick(name) }, name);
    list.replaceChildren(...(matches.length ? matches.map(option) : [el("p", {}, "No class matches.")]));
    list.children[active].scrollIntoView({ block: "nearest" });
  };
  const oninput = () => {
    [matches, active] = [matchingClasses(classes, input.value), 0];
    draw();
  };
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!matches.length || event.isComposing || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (!step) return pick(matches[active]);
    active = (active + step + matches.length) % matches.length;
    draw();
  };
  const input = el("input", { "aria-label": "Class", placeholder: "Type a class, then Enter", oninput, onkeydown });
  const close = openDialog(root, "Search the classes", [el("div", {}, input, list)]);
  oninput();
}

class Editor extends PlainEditor {
  offer(item) {
    return item.claim === null ? "Class?" : super.offer(item);
  }

  keys() {
    return [
      { keys: ["Enter"], help: "It is the other class that the tile names; if it names none, search", run: () => this.takeSuggestion() },
      { keys: [..."0123456789"], name: "0–9", help: "The class on that key, in the legend", run: (digit) => this.choose(this.view.pinned[digit]) },
      { keys: ["/"], help: "Search the classes", run: () => this.edit() },
      { keys: ["."], help: "Repeat the last class", run: () => this.choose(this.lastClass) },
    ];
  }

  buttons(item, count) {
    const search = { key: "/", label: "Which class", style: item.claim === null ? "dlg-wide dlg-whole" : "dlg-wide" };
    const other = { key: "Enter", label: count > 1 ? "Each is its other class" : item.suggested, style: "dlg-wide dlg-no" };
    const specials = ["unusable", "ambiguous", "unsure"].map(specialButton);
    return [this.rightButton(item, count, item.claim), item.suggested === null ? search : other, ...specials];
  }

  legend() {
    const digits = this.view.pinned.map((name, digit) => ({ key: `${digit}`, label: name }));
    return [...digits.filter(({ label }) => label !== null), { key: "/", label: "Search" }];
  }

  takeSuggestion() {
    this.lastClass = this.grid.focused().suggested ?? this.lastClass;
    super.takeSuggestion();
  }

  edit() {
    searchClasses(this.grid.root, this.view.classes, (name) => this.choose(name));
  }

  choose(name) {
    if (typeof name !== "string") return;
    this.lastClass = name;
    this.grid.giveLabel(() => name);
  }
}
