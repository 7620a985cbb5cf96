// Showing an input: an image with its editor's overlay, a text, or a clip's waveform and sound.

// Every picture is fetched at once, so that a batch outlasts its server; but at low priority, so
// that verdicts never queue behind thumbnails.
const PICTURE = { fetchpriority: "low", alt: "", draggable: false };
const MOST_CLIP_BYTES = 256e6;

class Inputs {
  constructor(view, api, editor) {
    Object.assign(this, { view, api, editor, player: new Audio(), clips: new Map(), closed: false });
  }

  /** Fetches what the tiles do not show themselves: their seeds, and the clips in their order. */
  async fetchAhead() {
    const { items, modality, split } = this.view;
    this.seeds = items.filter((item) => item.seed).map(({ seed }) => this.show(seed, "tile", seed.split));
    let bytes = 0;
    for (const { hash } of modality === "audio" ? items : []) {
      const source = this.api.input(split, hash, "full");
      const clip = await fetch(source, { priority: "low" }).then((reply) => (reply.ok ? reply.blob() : null)).catch(() => null);
      if (this.closed || (bytes += clip?.size ?? 0) > MOST_CLIP_BYTES) return;
      if (clip && !this.clips.has(source)) this.clips.set(source, URL.createObjectURL(clip));
    }
  }

  close() {
    this.closed = true;
    this.player.pause();
    this.clips.forEach((url) => URL.revokeObjectURL(url));
  }

  /** One element for the item's input, in the form "tile", "large" or "full". */
  show(item, form, split = this.view.split) {
    if (!item.hash) return span("dlg-input dlg-bare", item.id);
    if (item.text !== undefined) return el("span", { class: "dlg-input dlg-prose", dir: "auto" }, ...this.editor.prose(item, form));
    const audio = this.view.modality === "audio";
    const picture = el("img", { ...PICTURE, src: this.api.input(split, item.hash, audio && form === "full" ? "large" : form) });
    let wait = RETRY_MS; // the server may be on its way back
    picture.onerror = () => {
      const small = this.api.input(split, item.hash, "tile");
      if (form !== "tile" && picture.src !== small) return (picture.src = small); // which was fetched ahead
      picture.alt = "Not available yet. If it stays so, scan again";
      setTimeout(() => picture.isConnected && (picture.src += ""), (wait = Math.min(2 * wait, 8 * RETRY_MS)));
    };
    picture.onload = () => (picture.alt = "");
    const play = audio ? button("", "▶", () => this.play(item, split), "dlg-play") : null;
    play?.setAttribute("aria-label", "Play");
    play?.setAttribute("tabindex", -1);
    return span("dlg-input", picture, play, this.editor.overlay(item));
  }

  /** Plays the clip; or stops it, if it is playing. */
  play(item, split = this.view.split) {
    if (this.view.modality !== "audio") return;
    const source = this.api.input(split, item.hash, "full");
    if (this.playing === source && !this.player.paused && !this.player.error) return this.player.pause();
    this.playing = source;
    this.player.src = this.clips.get(source) ?? source;
    const started = () => (Object.assign(item, { heard: true, unplayable: false }), this.onHeard?.());
    const failed = ({ name }) => name === "NotSupportedError" && (item.unplayable = !item.heard); // or the next clip cut in
    this.player.play().then(started, failed);
  }
}
