// Events wait in localStorage until the server has committed them, so a crash of either side
// loses none. Each has its own key, so two tabs never overwrite each other, and its own random
// uid, so sending one twice stores it once.

const RETRY_MS = 1000;
const MOST_PER_POST = 200;
const TOO_LARGE = 413;

class Outbox {
  /** One per project, person and tab. It outlives the grid, and delivers after a change of page. */
  static of(token, owner) {
    const [all, prefix] = [(window.dlprioOutboxes ??= new Map()), `dlprio:outbox:${token}:${encodeURIComponent(owner)}:`];
    if (!all.has(prefix)) all.set(prefix, new Outbox(token, prefix));
    return all.get(prefix);
  }

  constructor(token, prefix) {
    this.api = new Api(token);
    this.prefix = prefix;
    this.unwritten = new Map(); // what localStorage had no room for
    this.problem = null;
    this.refused = [];
    this.onChange = () => {};
    this.onOvertaken = () => {}; // events were stored, but their batch had changed under them
    addEventListener("beforeunload", (event) => this.unwritten.size && event.preventDefault());
  }

  keys() {
    let stored = [];
    try {
      stored = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    } catch {} // storage is switched off: `unwritten` holds everything
    return [...stored, ...this.unwritten.keys()].sort();
  }

  read(key) {
    return this.unwritten.get(key) ?? JSON.parse(localStorage.getItem(key));
  }

  pending() {
    return this.keys().map((key) => this.read(key)).filter(Boolean);
  }

  add(event) {
    // Numbered on from the last waiting event, not by the clock, which can step back.
    const last = this.keys().at(-1);
    const number = last ? parseInt(last.slice(this.prefix.length), 10) + 1 : 0;
    const key = `${this.prefix}${String(number).padStart(9, "0")}:${event.uid}`;
    try {
      localStorage.setItem(key, JSON.stringify(event));
    } catch {
      this.unwritten.set(key, event);
    }
    this.flush();
  }

  /** What is too large for one request goes in halves. One such event must not hold up the rest. */
  async post(events) {
    try {
      const { refusals, overtaken } = await this.api.call("events", events);
      this.refused.push(...refusals.filter(Boolean));
      if (overtaken) this.onOvertaken();
    } catch (error) {
      if (error.status !== TOO_LARGE) throw error;
      if (events.length === 1) return this.refused.push("it covers too many items at once");
      const half = Math.ceil(events.length / 2);
      await this.post(events.slice(0, half));
      await this.post(events.slice(half));
    }
  }

  async flush() {
    if (this.sending) return;
    this.sending = true;
    for (let keys; (keys = this.keys().slice(0, MOST_PER_POST)).length; ) {
      try {
        const waiting = keys.map((key) => [key, this.read(key)]).filter(([, event]) => event);
        await this.post(waiting.map(([, event]) => event));
        for (const [key] of waiting) this.unwritten.delete(key) || localStorage.removeItem(key);
        this.problem = null;
        this.onChange();
      } catch (error) {
        this.problem = error;
        this.onChange();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    this.sending = false;
    this.problem = null;
    this.onChange();
  }
}
