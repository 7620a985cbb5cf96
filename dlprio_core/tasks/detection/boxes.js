// Boxes as the log writes them, [class, x1, y1, x2, y2] and perhaps a confidence; and drawing them.

const [SAME_PLACE, FOUND] = [0.5, 0.5];

const boxesIn = (text) => JSON.parse(text ?? "[]");
const textOf = (boxes) => JSON.stringify(boxes.map(([name, ...corners]) => [name, ...corners.slice(0, 4).map((value) => Number(value.toFixed(2)))]));
const areaOf = ([, x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);

function overlap(a, b) {
  const shared = areaOf(["", Math.max(a[1], b[1]), Math.max(a[2], b[2]), Math.min(a[3], b[3]), Math.min(a[4], b[4])]);
  return shared / Math.max(areaOf(a) + areaOf(b) - shared, 1e-9);
}

/** Returns the boxes of each side that have no partner on the other, as `same_boxes` pairs them. */
function unmatched(a, b) {
  const worth = (one, other) => {
    if (one[0] !== other[0]) return 0;
    const [shared, same] = [overlap(one, other), [1, 2, 3, 4].every((i) => Math.abs(one[i] - other[i]) < SAME_PLACE)];
    return 2 * same + (one.length + other.length > 10 && shared >= FOUND ? shared : 0);
  };
  const pairs = a.flatMap((one) => b.map((other) => [worth(one, other), one, other])).filter(([value]) => value > 0);
  const [left, right] = [new Set(a), new Set(b)];
  for (const [, one, other] of pairs.sort((x, y) => y[0] - x[0])) {
    if (left.has(one) && right.has(other)) left.delete(one), right.delete(other);
  }
  return [[...left], [...right]];
}

const placeOf = ([, x1, y1, x2, y2]) => ({ x: x1, y: y1, width: Math.max(x2 - x1, 0.01), height: Math.max(y2 - y1, 0.01) });

/** Draws a box; and, if there is a `letter` height, its name. A dashed one has that at its foot. */
function drawBox(box, style, letter = 0, words = box[0]) {
  const atFoot = style === "dlg-guess";
  const at = { x: box[1] + letter / 4, y: atFoot ? box[4] - letter / 3 : box[2] + letter, "font-size": letter, "stroke-width": letter / 4 };
  return svg("g", { class: style }, svg("rect", placeOf(box)), ...(letter ? [svg("text", at, words)] : []));
}

/** Returns the square around some boxes that shows their surroundings too, as [x, y, side]. */
function around(boxes, [width, height]) {
  const [x1, y1, x2, y2] = [1, 2, 3, 4].map((i) => (i < 3 ? Math.min : Math.max)(...boxes.map((box) => box[i])));
  const whole = Math.max(width, height);
  const side = boxes.length ? Math.min(whole, Math.max(2 * Math.max(x2 - x1, y2 - y1), whole / 6)) : whole;
  const start = (low, high, length) => (side >= length ? (length - side) / 2 : Math.max(0, Math.min(length - side, (low + high - side) / 2)));
  return [start(x1, x2, width), start(y1, y2, height), side];
}
