// Which key does what.

/** The answers that are not labels, for those tasks that take them. */
const SPECIALS = {
  unusable: { key: "x", label: "Unusable", help: "Unusable: no label fits" },
  ambiguous: { key: "m", label: "Several fit", help: "Several labels fit" },
  unsure: { key: "s", label: "Unsure", help: "Unsure" },
};

const specialButton = (kind) => SPECIALS[kind];
const keyName = (key) => (key === " " ? "Space" : key);

/** Lists every key in the form of `PlainEditor.keys`. Those that are `passive` work in a batch that has ended. */
function allKeys(grid) {
  const { sheet, root, inputs, editor } = grid;
  const specials = Object.entries(SPECIALS).filter(([kind]) => grid.view.specials.includes(kind));
  const keys = [
    { keys: [], name: "Arrows", help: "Move; with Shift, select many (or drag, tick, Shift-click, Ctrl-click)" },
    { keys: [" "], help: "The claim is right, if the tile makes one", run: () => grid.giveLabel((item) => sheet.claimOf(item)) },
    ...(grid.view.manner.in_rows ? [{ keys: ["a"], help: "Confirm the unanswered tiles of this row", run: () => grid.confirmRow() }] : []),
    ...editor.keys(),
    ...specials.map(([kind, { key, help }]) => ({ keys: [key], help, run: () => grid.answer(() => ({ kind, value: "" })) })),
    { keys: ["z"], help: "Undo the last answer or note", undoes: true, run: () => grid.takeBack() },
    { keys: ["-", "+", "="], name: "− +", help: "Smaller or larger tiles", passive: true, run: (key) => grid.layout.grow(key === "-" ? -1 : 1) },
    ...(grid.view.modality === "text" ? [{ keys: ["l"], help: "Show the texts as a list", passive: true, run: () => grid.layout.toggleList() }] : []),
    { keys: ["f"], help: "Full resolution, or the whole text", passive: true, run: () => showFull(root, inputs, grid.focused()) },
    {
      keys: ["p", "⇧p"], name: "p", help: "Play the clip; with Shift, play each clip as it is focused", passive: true,
      run: (key) => (key === "p" ? inputs.play(grid.focused()) : grid.toggleAutoplay()),
    },
    { keys: ["n"], help: "Add a note", run: () => editNote(root, grid.focused(), (text) => grid.act(() => sheet.note(text), PASSIVE)) },
    { keys: ["?"], help: "This help", passive: true, run: () => showHelp(root, keys) },
  ];
  return keys;
}

/** Whether the key is meant for a field, a menu or a control that someone tabbed to. */
function belongsElsewhere(event) {
  const target = event.target instanceof Element ? event.target : document.body;
  const typing = "input, textarea, select, [contenteditable], dialog, [role=dialog], [role=menu], [role=listbox]";
  if (target.closest(typing) || document.querySelector("[data-testid=stPopoverBody]")) return true;
  return [" ", "Enter"].includes(event.key) && target.matches("button:focus-visible, a:focus-visible");
}

function keyHandler(grid) {
  const { sheet, tiles, bindings } = grid;
  return (event) => {
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    const modified = (event.ctrlKey || event.metaKey) && key !== "z";
    if (modified || event.altKey || belongsElsewhere(event)) return;
    const row = key === "ArrowUp" || key === "ArrowDown" ? tiles.columns() : 0;
    const all = sheet.items.length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row, Home: -all, End: all, Escape: 0 }[key];
    if (step === undefined && !bindings.has(key)) return;
    event.preventDefault();
    event.stopPropagation();
    if (key === "Escape") {
      grid.act(() => sheet.moveTo(sheet.focus), PASSIVE);
    } else if (step !== undefined) {
      if (key !== "ArrowUp" || sheet.focus >= row) grid.select(sheet.focus + step, event.shiftKey ? "extend" : null);
    } else if (!event.repeat) {
      grid.press(event.shiftKey && bindings.has(`⇧${key}`) ? `⇧${key}` : key);
    }
  };
}
