// A double click does the thing once. Its second half would land on whatever the first has put
// under the pointer: the next tile's answer, the next group, or the question "Are you sure?".

function ignoreSecondClicks() {
  if (window.dlprioClicks) return;
  // A browser counts clicks only while the pointer is still, and not at all for some touches.
  const [WITHIN_MS, WITHIN_PIXELS] = [400, 10];
  const ACTING = "button, a, label, summary, dialog, [role=option], [role=tab], [role=gridcell], [data-testid=stDialog], .dlg-input";
  const REPEATING = "[data-testid^=stNumberInputStep], .js-plotly-plot, input[type=text], input[type=password], textarea";
  const last = (window.dlprioClicks = { at: -Infinity, x: 0, y: 0, second: false });

  const check = (event) => {
    const { type, detail, timeStamp, clientX: x, clientY: y, target } = event;
    if (!event.isTrusted || (type === "click" && !detail)) return; // from a script, or a key
    if (type === "pointerdown") {
      last.second = timeStamp - last.at < WITHIN_MS && Math.hypot(x - last.x, y - last.y) < WITHIN_PIXELS;
      // The time runs from the last click that acted, so that steady clicking goes on working.
      if (!last.second) Object.assign(last, { at: timeStamp, x, y });
    }
    if (!(last.second || detail === 2) || !target.closest?.(ACTING) || target.closest(REPEATING)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) addEventListener(type, check, true);
  const onKey = (event) => {
    if (!event.repeat) return (last.at = -Infinity);
    // A page's shortcut for Undo would otherwise go on undoing for as long as it is held.
    if (event.key === "z" && !event.composedPath()[0].closest?.("input, textarea")) event.stopImmediatePropagation();
  };
  addEventListener("keydown", onKey, true);
}
