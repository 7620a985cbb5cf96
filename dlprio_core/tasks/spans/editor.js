// A tile shows its text from near the suspect span. Offsets count code points, as Array.from does.

const LEAD_LETTERS = 50;
const spansIn = (text) => JSON.parse(text ?? "[]");
const isAmong = (spans, one) => spans.some((other) => other.every((value, i) => value === one[i]));
const touches = ([, start, end], from, to) => start < to && from < end;

/** Returns the letters from `from` on, with each [span, style] marked and followed by its class. */
function marked(letters, styled, from = 0, cuts = [], onPiece = () => {}) {
  const inside = (point) => Math.max(from, Math.min(letters.length, point));
  const points = [...new Set([from, letters.length, ...cuts, ...styled.flatMap(([[, start, end]]) => [start, end])].map(inside))].sort((a, b) => a - b);
  return points.slice(1).flatMap((end, i) => {
    const piece = span(styled.filter(([one]) => touches(one, points[i], end)).map(([, style]) => style).join(" "), letters.slice(points[i], end).join(""));
    onPiece(piece, points[i], end);
    const names = styled.filter(([one]) => inside(one[2]) === end && one[2] > from);
    return [piece, ...names.map(([[name], style]) => el("bdi", { class: `dlg-type ${style}-type` }, style === "dlg-offered" ? `${name}?` : name))];
  });
}

class Editor extends PlainEditor {
  /** Returns the spans that only the first label has, and those that only the second has. */
  changes(from, to) {
    const [before, after] = [spansIn(from), spansIn(to)];
    return [before.filter((one) => !isAmong(after, one)), after.filter((one) => !isAmong(before, one))];
  }

  differs(answer, claim) {
    return this.changes(claim, answer).some((side) => side.length);
  }

  prose(item, form) {
    if (item.whole === undefined) return [item.text];
    const standing = item.answer?.kind === this.view.answer_kind ? item.answer.value : item.claim === undefined ? item.marks : item.claim;
    const offers = item.suggested && !item.answer && this.view.total === undefined;
    const [gone, added] = offers ? this.changes(standing, item.suggested) : [[], []];
    const styled = [...spansIn(standing).map((one) => [one, isAmong(gone, one) ? "dlg-doubted" : "dlg-span"]), ...added.map((one) => [one, "dlg-offered"])];
    const first = Math.min(...[...gone, ...added].map((one) => one[1]));
    const from = form === "tile" && first < Infinity && first > 1.5 * LEAD_LETTERS ? item.words[0].find((start) => start >= first - LEAD_LETTERS) ?? 0 : 0;
    return [from ? "… " : "", ...marked(Array.from(item.whole), styled, from)];
  }

  caption(item, label) {
    const { length } = spansIn(label);
    return length === 1 ? "1 span" : `${length || "No"} spans`;
  }

  changeWords(item, label) {
    const [gone, added] = this.changes(item.claim, label);
    const phrase = ([, start, end]) => `“${Array.from(item.whole ?? "").slice(start, end).join("").slice(0, 40).toWellFormed()}”`;
    if (gone.length > 1 || added.length > 1 || (gone.length && added.length && !touches(gone[0], added[0][1], added[0][2]))) return `${gone.length + added.length} changes`;
    return added.length ? `${phrase(added[0])} is ${added[0][0]}` : gone.length ? `Unmark ${phrase(gone[0])}` : "";
  }

  fixWords(item) {
    return item.suggested ? this.changeWords(item, item.suggested) : "";
  }

  offer(item) {
    return this.fixWords(item) ? `↵ ${this.fixWords(item)}` : null;
  }

  correction(item, label) {
    return this.changeWords(item, label);
  }

  facts(item) {
    return { label: item.label && this.caption(item, item.label), predicted: item.predicted && this.caption(item, item.predicted) };
  }

  keys() {
    return [
      { keys: ["Enter"], help: "Take the suggested fix, which is dashed; if there is none, edit", run: () => (this.fixWords(this.grid.focused()) ? this.takeSuggestion() : this.edit()) },
      { keys: ["e"], help: "Edit the spans", run: () => this.edit() },
    ];
  }

  buttons(item, count) {
    const fix = this.fixWords(item);
    return [
      this.rightButton(item, count, "The spans are right"),
      fix ? { key: "Enter", label: count > 1 ? "Take each one's fix" : fix, style: "dlg-wide dlg-no" } : null,
      specialButton("unusable"),
      { key: "e", label: "Edit" },
      specialButton("unsure"),
    ];
  }

  openEditor(item, start, save) {
    if (!item.words?.[0].length) return void (this.grid.hint.textContent = "It has no text, so its spans cannot be edited.");
    const [gone, added] = item.suggested ? this.changes(start, item.suggested) : [[], []];
    const sheet = new SpanSheet(item, spansIn(start), added[0] ?? gone[0]);
    const { classes } = this.view;
    const finish = () => (close(), save(JSON.stringify(sheet.spans)));
    const others = el("select", { "aria-label": "Class", onchange: () => (sheet.mark(others.value), (others.value = ""), sheet.node.focus()) }, el("option", { value: "" }, "Other classes"), ...classes.slice(9).map((name) => el("option", { value: name }, name)));
    const onkeydown = (event) => {
      if (event.target !== sheet.node) return;
      if (event.key === "Enter") event.repeat || finish();
      else if (/^[1-9]$/.test(event.key) && classes[event.key - 1] !== undefined) sheet.mark(classes[event.key - 1]);
      else if (!sheet.key(event)) return;
      event.preventDefault();
    };
    const tools = span("dlg-choices", ...classes.slice(0, 9).map((name, i) => button(`${i + 1}`, name, () => sheet.mark(name))), classes.length > 9 ? others : null, button("Delete", "Unmark", () => sheet.mark(null)), button("z", "Undo", () => sheet.undo()));
    const help = el("p", {}, "Drag over words, or use the arrows with Shift, and then choose a class. A click on a span selects all of it.");
    const ends = span("dlg-choices", button("Esc", "Cancel", () => close()), button("Enter", "Save", finish));
    const close = openDialog(this.grid.root, "Edit the spans", [el("div", { class: "dlg-span-editor", "data-kept": "", onkeydown }, sheet.node, tools, help, ends)]);
    sheet.node.focus();
    sheet.show();
  }
}
