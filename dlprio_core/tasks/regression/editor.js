// Typing values, and dragging those that are landmarks. An item with landmarks has a `size` and a `scale`.

const RELATIVE_TOLERANCE = 1e-6;

function numbersIn(text) {
  const values = (text ?? "").split(/[\s,;[\]()]+/).filter(Boolean).map(Number);
  return values.every(Number.isFinite) ? values : [];
}

/** Draws a dot for each `given` landmark, tied to a cross where the model puts it. */
function landmarks({ size, scale, predicted }, given) {
  const points = (text) => numbersIn(text).flatMap((x, i, all) => (i % 2 ? [] : [[x * scale[0], all[i + 1] * scale[1]]]));
  const [dots, crosses, r] = [points(given), points(predicted), Math.max(...size) / 32];
  return svg(
    "svg", { viewBox: `0 0 ${size.join(" ")}`, "stroke-width": r / 2 },
    ...crosses.map(([x, y], i) =>
      svg("path", { d: `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}M${x} ${y}L${(dots[i] ?? [x, y]).join(" ")}` }),
    ),
    ...dots.map(([cx, cy], index) => svg("circle", { cx, cy, r, "data-index": index, "stroke-width": r / 4 })),
  );
}

/** Calls `onMove` with a dot's index and its place in the labels' unit, while it is dragged. */
function watchDragging(picture, scale, onMove) {
  let dragged = NaN;
  picture.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    dragged = Number(event.target.dataset.index);
    picture.setPointerCapture(event.pointerId);
  });
  picture.addEventListener("pointermove", (event) => {
    if (!event.buttons || Number.isNaN(dragged)) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.querySelector("svg").getScreenCTM().inverse());
    onMove(dragged, [x, y].map((pixels, axis) => Number((pixels / scale[axis]).toPrecision(4))));
  });
}

class Editor extends PlainEditor {
  differs(answer, claim) {
    const claimed = numbersIn(claim);
    return numbersIn(answer).some((value, i) => Math.abs(value - claimed[i]) > RELATIVE_TOLERANCE * Math.abs(claimed[i]));
  }

  overlay(item) {
    return item.size ? landmarks(item, item.label) : null;
  }

  /** Returns the values to four digits; or, for landmarks, how many there are. */
  caption(item, label) {
    const values = numbersIn(label);
    if (item.size) return values.length === 2 ? "1 point" : `${values.length / 2} points`;
    return values.map((value) => (Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(4)))).join(", ");
  }

  offer(item) {
    if (item.size) return "↵ Wrong";
    return item.predicted === null ? null : `Model: ${this.caption(item, item.predicted)}`;
  }

  correction(item, label) {
    return item.size ? "Corrected" : super.correction(item, label);
  }

  facts(item) {
    if (!item.size) return super.facts(item);
    return { label: span("dlg-given", "● Dots"), predicted: item.predicted && span("dlg-guessed", "✕ Crosses") };
  }

  keys() {
    return [
      { keys: ["Enter"], help: "The values are wrong", run: () => this.grid.answer(({ claim }) => ({ kind: "wrong", value: claim })) },
      { keys: ["e"], help: "Correct the values", run: () => this.edit() },
    ];
  }

  buttons(item, count) {
    return [
      this.rightButton(item, count, "Right"),
      { key: "Enter", label: "Wrong", style: "dlg-wide dlg-no" },
      specialButton("unusable"),
      { key: "e", label: "Edit" },
      specialButton("unsure"),
    ];
  }

  openEditor(item, start, save) {
    const count = numbersIn(item.claim).length;
    const picture = item.size ? this.grid.inputs.show(item, "large") : null;
    const finish = () => {
      const values = numbersIn(input.value);
      input.setCustomValidity(values.length === count ? "" : `Give ${count} number(s), with a point for decimals.`);
      if (!input.reportValidity()) return;
      close();
      save(JSON.stringify(count === 1 ? values[0] : values));
    };
    const oninput = () => {
      input.setCustomValidity("");
      if (numbersIn(input.value).length === count) picture?.querySelector("svg").replaceWith(landmarks(item, input.value));
    };
    const input = el("input", { "aria-label": "Values", "data-kept": "", oninput, onkeydown: onEnter(finish) });
    const take = (text) => {
      input.value = text;
      oninput();
    };
    const moveDot = (index, place) => {
      const values = numbersIn(input.value);
      if (values.length === count) take(values.toSpliced(2 * index, 2, ...place).join(", "));
    };
    if (picture) watchDragging(picture, item.scale, moveDot);
    const buttons = span("dlg-choices", button("Esc", "Cancel", () => close()), item.predicted && button("", "Take the model's", () => take(item.predicted)), button("Enter", "Save", finish));
    const body = el("div", {}, picture, picture && el("p", {}, "Drag a dot to move it."), input, buttons);
    const close = openDialog(this.grid.root, "Correct the values", [body]);
    take(start);
    input.select();
  }
}
