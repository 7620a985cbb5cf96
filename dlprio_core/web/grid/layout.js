// The size of the tiles, and texts as a list. The browser remembers both, for each kind of input.

const SIZES = [0.7, 1, 1.4, 2, 3];

class Layout {
  constructor(root, modality, onChange) {
    Object.assign(this, { root, onChange, name: `dlprio:layout:${modality}`, size: 1, isList: false });
    try {
      const { size, isList } = JSON.parse(localStorage.getItem(this.name));
      if (size in SIZES) Object.assign(this, { size, isList });
    } catch {} // nothing is stored, or storage is switched off
    this.show();
  }

  show() {
    this.root.style.setProperty("--size", SIZES[this.size]);
    this.root.toggleAttribute("data-list", Boolean(this.isList));
  }

  change(fields) {
    Object.assign(this, fields);
    try {
      localStorage.setItem(this.name, JSON.stringify({ size: this.size, isList: this.isList }));
    } catch {} // it then lasts as long as the page
    this.show();
    this.onChange();
  }

  grow(steps) {
    this.change({ size: Math.max(0, Math.min(SIZES.length - 1, this.size + steps)) });
  }

  toggleList() {
    this.change({ isList: !this.isList });
  }
}
