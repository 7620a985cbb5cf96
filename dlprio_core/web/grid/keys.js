// Which key does what.

const KEYS = {
  " ": "right", Enter: "other", x: "unusable", m: "ambiguous", s: "unsure", ".": "repeat",
  z: "undo", "/": "search", f: "full", n: "note", p: "play", e: "edit", "?": "help",
};

/** Whether the key is meant for a field, a menu or a control that someone tabbed to. */
function belongsElsewhere(event) {
  const target = event.target instanceof Element ? event.target : document.body;
  const typing = "input, textarea, select, [contenteditable], dialog, [role=dialog], [role=menu], [role=listbox]";
  if (target.closest(typing) || document.querySelector("[data-testid=stPopoverBody]")) return true;
  return [" ", "Enter"].includes(event.key) && target.matches("button:focus-visible, a:focus-visible");
}

function keyHandler(sheet, tiles, commands) {
  return (event) => {
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    const modified = (event.ctrlKey || event.metaKey) && key !== "z";
    if (modified || event.altKey || belongsElsewhere(event)) return;
    const row = key === "ArrowUp" || key === "ArrowDown" ? tiles.columns() : 0;
    const all = sheet.items.length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row, Home: -all, End: all, Escape: 0 }[key];
    const digit = /^\d$/.test(key);
    if (step === undefined && !digit && !KEYS[key]) return;
    event.preventDefault();
    event.stopPropagation();
    if (key === "Escape") {
      commands.unpick();
    } else if (step !== undefined) {
      if (key !== "ArrowUp" || sheet.focus >= row) commands.select(sheet.focus + step, event.shiftKey ? "extend" : null);
    } else if (!event.repeat) {
      if (digit) commands.choose(sheet.view.pinned[key]);
      else commands[key === "p" && event.shiftKey ? "autoplay" : KEYS[key]]();
    }
  };
}
