// Ties a grid to the page.

/** Fill the window below the grid's top edge, which moves when a banner comes or goes. */
function fitToWindow(root) {
  const fit = () => {
    const scrolled = root.closest("[data-testid=stMain]")?.scrollTop ?? 0;
    root.style.height = `${Math.max(innerWidth > 760 ? 420 : 520, innerHeight - root.getBoundingClientRect().top - scrolled - 12)}px`;
  };
  const observer = new ResizeObserver(() => requestAnimationFrame(fit));
  observer.observe(root.closest("[data-testid=stMainBlockContainer]") ?? document.body);
  addEventListener("resize", fit);
  fit();
  return () => (observer.disconnect(), removeEventListener("resize", fit));
}

/** Streamlit's dialog for a lost connection would take the keys, but the grid needs no connection. */
function dismissConnectionErrors() {
  const observer = new MutationObserver(() => {
    const dialog = document.querySelector("[data-testid=stDialog]");
    if (dialog?.textContent.startsWith("Connection error")) dialog.querySelector("button[aria-label=Close]")?.click();
  });
  observer.observe(document.body, { childList: true, subtree: true });
  return () => observer.disconnect();
}

/** Shows the `batch`; or, where there is a `request` for one, a view of a split. */
function mount(parent, { token, batch, owner, revisit, request }, trigger) {
  const root = el("div", { class: "dlg" });
  parent.append(root);
  const [api, outbox, stops] = [new Api(token), Outbox.of(token, owner), [fitToWindow(root), dismissConnectionErrors()]];
  const page = { request, finished: () => trigger("finished", Date.now()), open: (item) => trigger("opened", item) };
  let stopped = false;
  const load = async () => {
    const pending = outbox.pending();
    const view = await (request ? api.call("items", request) : api.call(`batches/${batch}${revisit ? "/answered" : ""}`)).catch((error) => error);
    if (stopped) return;
    if (view instanceof Error) {
      root.replaceChildren(el("div", { class: "dlg-alert", role: "alert" }, `${view.message} Trying again…`, view.signIn ? signInLink() : null));
      return setTimeout(load, RETRY_MS);
    }
    if (!request && !view.items.length) {
      if (revisit) return root.replaceChildren("You have no answers in this batch.");
      outbox.add({ uid: randomUid(), batch, kind: "finish" }); // others have settled all of it
      const asking = setInterval(page.finished, RETRY_MS);
      return stops.push(() => clearInterval(asking));
    }
    stops.push(new (request ? ItemsGrid : BatchGrid)(root, view, pending, outbox, api, page).start());
    outbox.flush();
  };
  load();
  return () => {
    stopped = true;
    stops.forEach((stop) => stop());
    root.remove();
  };
}

// Streamlit calls this again on reruns. A grid that is already showing this batch stays as it is.
export default function ({ parentElement, data, setTriggerValue }) {
  let live = window.dlprioGrid;
  if (live?.parent !== parentElement || live.batch !== data.batch) {
    live?.stop();
    live = window.dlprioGrid = { parent: parentElement, batch: data.batch };
    live.stop = mount(parentElement, data, (name, value) => live.trigger(name, value));
  }
  live.trigger = setTriggerValue;
  return () => {
    live.stop();
    if (window.dlprioGrid === live) window.dlprioGrid = null;
  };
}
