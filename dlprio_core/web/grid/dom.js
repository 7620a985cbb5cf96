// Building elements. Users' text only ever becomes a text node or an attribute, never markup.

function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const span = (className, ...children) => el("span", { class: className }, ...children);

/** Lets a long name wrap after its underscores and slashes, and not in the middle of a word. */
const breakable = (text) => text.split(/(?<=[_/])/).flatMap((part, index) => (index ? [el("wbr"), part] : [part]));

/** A button that shows its key, and leaves the keyboard with the grid when clicked. */
function button(key, label, action, className = "") {
  return el(
    "button",
    { type: "button", class: className, title: label, onclick: action, onmousedown: (e) => e.preventDefault() },
    key ? el("kbd", {}, key) : null,
    span("dlg-text", ...breakable(label)),
  );
}

class Api {
  constructor(token) {
    this.base = new URL(`api/${token}/`, document.baseURI).href;
  }

  input(split, hash, form) {
    return `${this.base}inputs/${split}/${hash}/${form}`;
  }

  async call(path, body) {
    const options = { signal: AbortSignal.timeout(20000), priority: "high" };
    if (body) {
      Object.assign(options, { method: "POST", body: JSON.stringify(body) });
      options.headers = { "Content-Type": "application/json" };
    }
    const response = await fetch(this.base + path, options).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    const reply = await response.json().catch(() => null);
    if (response.ok && reply) return reply;
    const message = reply?.error ?? (response.status > 501 ? "The server cannot be reached." : `The server answered ${response.status}.`);
    throw Object.assign(new Error(message), { status: response.status, signIn: Boolean(reply?.signIn) });
  }
}

/** In a tab of its own, so that this one keeps its place. */
const signInLink = () => el("a", { href: new URL("sign-in", document.baseURI), target: "_blank" }, "Sign in");

/** `crypto.randomUUID` exists only under HTTPS and on localhost. */
const randomUid = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
