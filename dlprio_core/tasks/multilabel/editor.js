// A tile names its suspect tag. Keys turn single tags, and a checklist any number of them.

const MOST_OFFERED = 60;
const tagsIn = (text) => JSON.parse(text ?? "[]");
const turned = (tags, name) => (tags.includes(name) ? tags.filter((tag) => tag !== name) : [...tags, name]);
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_\-./]+/g, " ").trim();

class Editor extends PlainEditor {
  /** Lists what turns one label into another, as "+ joy" and "− fear". */
  changes(from, to) {
    const [before, after] = [tagsIn(from), tagsIn(to)];
    return [...after.filter((tag) => !before.includes(tag)).map((tag) => `+ ${tag}`), ...before.filter((tag) => !after.includes(tag)).map((tag) => `− ${tag}`)];
  }

  differs(answer, claim) {
    return this.changes(claim, answer).length > 0;
  }

  caption(item, label) {
    return tagsIn(label).join(", ") || "No tags";
  }

  fixWords(item) {
    return item.suggested ? this.changes(item.claim, item.suggested).join(", ") : "";
  }

  offer(item) {
    return this.fixWords(item) ? `↵ ${this.fixWords(item)}` : item.claim === null ? "Tags?" : null;
  }

  correction(item, label) {
    return this.changes(item.claim, label).join(", ");
  }

  facts(item) {
    return { label: item.label && this.caption(item, item.label), predicted: item.predicted && this.caption(item, item.predicted) };
  }

  keys() {
    return [
      { keys: ["Enter"], help: "Take the fix that the tile names; if it names none, edit", run: () => (this.fixWords(this.grid.focused()) ? this.takeSuggestion() : this.edit()) },
      { keys: [..."0123456789"], name: "0–9", help: "Add or remove the tag on that key, in the legend", run: (digit) => this.turn(this.view.classes[digit]) },
      { keys: ["e", "/"], help: "Choose any tags", run: () => this.edit() },
    ];
  }

  turn(name) {
    const standing = (item) => (item.answer?.kind === this.view.answer_kind ? item.answer.value : item.claim);
    if (name !== undefined) this.grid.giveLabel((item) => JSON.stringify(turned(tagsIn(standing(item)), name)));
  }

  legend() {
    return [...this.view.classes.slice(0, 10).map((label, digit) => ({ key: `${digit}`, label })), { key: "e", label: "All tags" }];
  }

  buttons(item, count) {
    const fix = this.fixWords(item);
    return [
      this.rightButton(item, count, "The tags are right"),
      fix ? { key: "Enter", label: count > 1 ? "Take each one's fix" : fix, style: "dlg-wide dlg-no" } : null,
      specialButton("unusable"),
      { key: "e", label: "Edit" },
      specialButton("unsure"),
    ];
  }

  openEditor(item, start, save) {
    let [chosen, matches] = [tagsIn(start), []];
    const names = [...new Set([...chosen, ...tagsIn(item.suggested), ...tagsIn(item.predicted), ...this.view.classes])];
    const list = el("div", { class: "dlg-tags", "data-kept": "" });
    const draw = () => {
      const query = folded(input.value);
      const rank = (name) => [folded(name) === query, folded(name).startsWith(query), true].indexOf(true);
      matches = names.filter((name) => folded(name).includes(query)).sort((a, b) => rank(a) - rank(b));
      const shown = matches.filter((name, place) => place < MOST_OFFERED || chosen.includes(name));
      list.replaceChildren(...shown.map((name) => {
        const choice = button(chosen.includes(name) ? "✓" : "", name, () => toggle(name));
        choice.setAttribute("aria-pressed", chosen.includes(name));
        return choice;
      }));
    };
    const toggle = (name) => ((chosen = turned(chosen, name)), (input.value = ""), draw(), input.focus());
    const finish = () => (close(), save(JSON.stringify(chosen)));
    const onkeydown = onEnter(() => (input.value.trim() ? matches.length && toggle(matches[0]) : finish()));
    const input = el("input", { "aria-label": "Tag", placeholder: "Type a tag, then Enter. Enter alone saves", oninput: draw, onkeydown });
    const ends = span("dlg-choices", button("Esc", "Cancel", () => close()), button("Enter", "Save", finish));
    const close = openDialog(this.grid.root, "Choose the tags", [el("div", { class: "dlg-tag-editor" }, this.grid.inputs.show(item, "large"), input, list, ends)]);
    draw();
    input.focus();
  }
}
