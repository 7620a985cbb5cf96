// Why a selected tile cannot take an answer just now. An answer goes only to what can be seen.

/** In the order in which they are tested. `one` and `many` end the sentence "Not answered: …". */
const HINDRANCES = [
  {
    name: "settled",
    holds: (index, sheet) => sheet.state(index) === "settled",
    one: "this item has been settled meanwhile, and needs no ruling. An arrow key moves on.",
    many: "items that have been settled meanwhile.",
  },
  {
    name: "out of sight",
    holds: (index, sheet, tiles) => !tiles.inSight(index),
    one: "this tile was out of sight. Answer again for it.",
    many: "tiles that were out of sight. They are still selected: answer again for those in view.",
  },
  {
    name: "not shown",
    holds: (index, sheet, tiles) => !tiles.isShown(index),
    one: "this tile's picture or clip has not arrived. An arrow key skips it.",
    many: "tiles whose pictures or clips have not arrived.",
  },
  {
    name: "changed",
    holds: (index, sheet) => sheet.changed.has(index),
    one: "the opinions on this item have just changed. Read them, and answer again.",
    many: "items whose opinions have just changed. Read them, and answer again.",
  },
];

/** Splits `indices` into those that can be answered, and for each hindrance those that it holds. */
function sift(indices, sheet, tiles) {
  let free = indices.toSorted((a, b) => a - b);
  const held = new Map();
  for (const hindrance of HINDRANCES) {
    const caught = new Set(free.filter((index) => hindrance.holds(index, sheet, tiles)));
    if (caught.size) held.set(hindrance, [...caught]);
    free = free.filter((index) => !caught.has(index));
  }
  return { free, held };
}

function explainHeld(held) {
  const sentence = ([{ one, many }, { length }]) => `Not answered: ${length === 1 ? one : `${length} ${many}`}`;
  return [...held].map(sentence).join(" ");
}
