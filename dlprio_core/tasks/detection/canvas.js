// Editing one image's boxes, by mouse and by keyboard.

const [GRIP_PIXELS, LETTER_PIXELS, LEAST_DRAG, MOST_ZOOM] = [7, 13, 4, 40];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CANVAS_HELP = [
  ["Drag", "Draw a box; or move or resize the selected one. With Shift, always draw"],
  ["Wheel, + − 0", "Zoom. Drag with the right button or with Alt to pan"],
  ["[ ]", "Select the previous or next box, or prediction"],
  ["Arrows", "Move it by a pixel, or ten with Ctrl. With Shift, resize it"],
  ["n, Delete", "Add a box; delete it"],
  ["a, double click", "Take the selected prediction as a box"],
  ["p", "Hide or show the predictions"],
  ["/", "Choose its class"],
  ["z", "Undo"],
];

class BoxCanvas {
  /** `boxes` are edited in place. `guesses` are the model's, and `onChange` follows every change. */
  constructor(item, sources, boxes, guesses, onChange) {
    Object.assign(this, { boxes, guesses, onChange, size: item.size, selected: null, history: [] });
    const [width, height] = item.size;
    this.layer = svg("g", {});
    const crowds = item.crowds.map((corners) => drawBox(["", ...corners], "dlg-crowd"));
    const pictures = sources.map((href) => svg("image", { href, width, height, preserveAspectRatio: "none" }));
    this.node = svg("svg", { class: "dlg-canvas dlg-boxes", tabindex: 0, role: "application", "aria-label": "Boxes" }, ...pictures, ...crowds, this.layer);
    this.node.addEventListener("pointerdown", (event) => this.press(event));
    this.node.addEventListener("pointermove", (event) => this.drag?.move(event));
    for (const type of ["pointerup", "pointercancel"]) this.node.addEventListener(type, (event) => this.release(event));
    this.node.addEventListener("dblclick", () => this.takeGuess());
    this.node.addEventListener("contextmenu", (event) => event.preventDefault());
    this.node.addEventListener("wheel", (event) => (event.preventDefault(), this.zoom(1.002 ** -event.deltaY, this.pointOf(event))), { passive: false });
    this.frame = [0, 0, width, height];
  }

  /** Image pixels for each pixel of the screen. */
  get unit() {
    return Math.max(this.frame[2] / (this.node.clientWidth || 800), this.frame[3] / (this.node.clientHeight || 600));
  }

  pointOf({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.node.getScreenCTM().inverse());
    return [x, y];
  }

  zoom(factor, [x, y] = this.centreOf(this.selected)) {
    const [left, top, width, height] = this.frame;
    const by = Math.min(this.size[0] / width, Math.max(1 / factor, this.size[0] / MOST_ZOOM / width));
    this.frame = by * width >= this.size[0] ? [0, 0, ...this.size] : [x - (x - left) * by, y - (y - top) * by, width * by, height * by];
    this.draw();
  }

  centreOf(box) {
    const [left, top, width, height] = this.frame;
    return box ? [(box[1] + box[3]) / 2, (box[2] + box[4]) / 2] : [left + width / 2, top + height / 2];
  }

  /** The selected box, unless it is a prediction. */
  get own() {
    return this.boxes.includes(this.selected) ? this.selected : null;
  }

  remember() {
    this.history.push(structuredClone(this.boxes));
  }

  /** Sets some of a box's sides to whole pixels inside the image, and keeps it the right way round. */
  place(box, from, sides, [dx, dy]) {
    const moved = [1, 2, 3, 4].map((i) => (sides.includes(i) ? Math.max(0, Math.min(this.size[(i - 1) % 2], Math.round(from[i] + (i % 2 ? dx : dy)))) : from[i]));
    box.splice(1, 4, Math.min(moved[0], moved[2]), Math.min(moved[1], moved[3]), Math.max(moved[0], moved[2]), Math.max(moved[1], moved[3]));
  }

  shift(box, from, steps) {
    const within = (axis) => Math.max(Math.min(0, -from[1 + axis]), Math.min(Math.max(0, this.size[axis] - from[3 + axis]), Math.round(steps[axis])));
    box.splice(1, 4, ...[1, 2, 3, 4].map((i) => from[i] + within((i - 1) % 2)));
  }

  holds(box, [x, y], reach) {
    return x >= box[1] - reach && x <= box[3] + reach && y >= box[2] - reach && y <= box[4] + reach;
  }

  press(event) {
    event.preventDefault();
    this.node.focus();
    this.node.setPointerCapture(event.pointerId);
    const [start, reach, frame] = [this.pointOf(event), GRIP_PIXELS * this.unit, this.frame];
    let box = !event.shiftKey && this.own && this.holds(this.own, start, reach) ? this.own : null;
    const from = box ? [...box] : ["", ...start, ...start];
    const nearest = (sides) => sides.toSorted((a, b) => Math.abs(from[a] - start[(a - 1) % 2]) - Math.abs(from[b] - start[(b - 1) % 2]))[0];
    const sides = [nearest([3, 1]), nearest([4, 2])].filter((i) => Math.abs(from[i] - start[(i - 1) % 2]) <= reach);
    const [isNew, pans, unit] = [!box, event.button !== 0 || event.altKey, this.unit];
    const move = (now) => {
      const steps = [(now.clientX - event.clientX) * unit, (now.clientY - event.clientY) * unit];
      if (!this.drag.moved && Math.hypot(...steps) < LEAST_DRAG * unit) return;
      if (!this.drag.moved && !pans) this.remember();
      if (!this.drag.moved && !pans && isNew) this.boxes.push((box = this.selected = [this.lastClass, ...from.slice(1)]));
      this.drag.moved = true;
      if (pans) this.frame = [frame[0] - steps[0], frame[1] - steps[1], frame[2], frame[3]];
      else if (isNew) this.place(box, from, [1, 2, 3, 4], [0, 0]), this.place(box, ["", box[1], box[2], ...start], [3, 4], steps);
      else if (sides.length) this.place(box, from, sides, steps);
      else this.shift(box, from, steps);
      this.draw();
    };
    this.drag = { move, start, pans, moved: false };
  }

  release(event) {
    const { drag } = this;
    if (!drag) return;
    drag.move(event);
    this.drag = null;
    if (drag.moved && !drag.pans && !areaOf(this.own)) return this.undo();
    if (drag.moved || drag.pans) return;
    const under = [...this.boxes, ...this.offered()].filter((box) => this.holds(box, drag.start, 2 * this.unit));
    this.select(under.sort((a, b) => areaOf(a) - areaOf(b))[0] ?? null);
  }

  /** The predictions that no box agrees with closely. */
  offered() {
    return (this.hidesGuesses ? [] : this.guesses).filter((guess) => !this.boxes.some((box) => box[0] === guess[0] && overlap(box, guess) > 0.8));
  }

  select(box) {
    const [[x, y], [left, top, width, height]] = [this.centreOf(box), this.frame];
    if (x < left || x > left + width || y < top || y > top + height) this.frame = [x - width / 2, y - height / 2, width, height];
    this.selected = box;
    this.draw();
  }

  change(act) {
    this.remember();
    act();
    this.draw();
  }

  add(box) {
    this.change(() => this.boxes.push((this.selected = box)));
  }

  takeGuess() {
    if (this.selected && !this.own) this.add([this.selected[0], ...this.selected.slice(1, 5).map(Math.round)]);
  }

  remove() {
    if (this.own) this.change(() => (this.boxes.splice(this.boxes.indexOf(this.own), 1), (this.selected = null)));
  }

  relabel(name) {
    this.lastClass = name;
    if (this.own && this.own[0] !== name) this.change(() => (this.own[0] = name));
  }

  undo() {
    if (this.history.length) this.boxes.splice(0, Infinity, ...this.history.pop());
    this.select(null);
  }

  /** Returns whether the key was one of the canvas's. */
  key({ key, shiftKey, ctrlKey, metaKey }) {
    const every = [...this.boxes, ...this.offered()];
    const step = (by) => this.select(every.at((Math.max(every.indexOf(this.selected), by < 0 ? 0 : -1) + by) % every.length) ?? null);
    const [[x, y], half] = [this.centreOf(null), Math.min(this.frame[2], this.frame[3]) / 10];
    const steps = ARROWS[key]?.map((value) => value * (ctrlKey || metaKey ? 10 : 1));
    const nudge = () => {
      const box = this.own;
      if (!box) return (this.frame = this.frame.map((value, i) => value + (steps[i] ?? 0) * half)), this.draw();
      this.change(() => (shiftKey ? this.place(box, [...box], [steps[0] ? 3 : 4], steps) : this.shift(box, [...box], steps)));
      if (!areaOf(box)) this.boxes.splice(0, Infinity, ...this.history.pop()), this.select(this.boxes[every.indexOf(box)]);
    };
    const keys = {
      "[": () => step(-1), "]": () => step(1), a: () => this.takeGuess(), z: () => this.undo(),
      "+": () => this.zoom(1.5), "=": () => this.zoom(1.5), "-": () => this.zoom(1 / 1.5), 0: () => this.zoom(0),
      p: () => ((this.hidesGuesses = !this.hidesGuesses), this.select(this.own)),
      Delete: () => this.remove(), Backspace: () => this.remove(),
      n: () => this.add([this.lastClass, ...[x - half, y - half, x + half, y + half].map(Math.round)]),
    };
    const run = steps ? nudge : Object.hasOwn(keys, key) && keys[key];
    if (run) run();
    return Boolean(run);
  }

  draw() {
    this.node.setAttribute("viewBox", this.frame.join(" "));
    const [letter, grip, { selected }] = [LETTER_PIXELS * this.unit, 4 * this.unit, this];
    const sure = (box) => (box.length > 5 ? ` ${Math.round(100 * box[5])}%` : "");
    const fits = (box) => box === selected || box[3] - box[1] > 2 * letter;
    const drawn = (box, style, words) => {
      const shape = drawBox(box, style, fits(box) ? letter : 0, words);
      shape.toggleAttribute("data-selected", box === selected);
      return shape;
    };
    const corners = this.own ? [1, 3].flatMap((x) => [2, 4].map((y) => [selected[x], selected[y]])) : [];
    this.layer.replaceChildren(
      ...this.offered().map((box) => drawn(box, "dlg-guess", `${box[0]}?${sure(box)}`)),
      ...this.boxes.map((box) => drawn(box, "dlg-own")),
      ...corners.map(([x, y]) => svg("rect", { class: "dlg-grip", x: x - grip, y: y - grip, width: 2 * grip, height: 2 * grip })),
    );
    this.onChange();
  }
}
