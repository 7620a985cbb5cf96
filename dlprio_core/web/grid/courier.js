// On every page: delivers answers that waited in this browser, and watches over the sign-in.

const WATCH_MS = 5000;

async function watch({ name, role }, outboxes) {
  const response = await fetch(new URL("api/me", document.baseURI)).catch(() => null);
  const me = response?.ok ? await response.json().catch(() => null) : null;
  if (me?.token && me.name === name) {
    outboxes.add(Outbox.of(me.token, name));
    Outbox.of(me.token, name).flush();
  }
  const changed = response?.status === 401 || (me && (me.name !== name || me.role !== role));
  // A grid says so itself, and goes on taking answers.
  if (changed && !window.dlprioGrid) location.reload();
}

async function signOut(outboxes) {
  const waiting = [...outboxes].reduce((count, outbox) => count + outbox.keys().length, 0);
  const question = `${waiting} of your answers have not reached the server. They will be sent when you next sign in with this browser. Sign out?`;
  if (waiting && !confirm(question)) return;
  await fetch(new URL("sign-out", document.baseURI), { method: "POST" }).catch(() => null);
  location.replace(new URL("sign-in", document.baseURI));
}

// Plotly rejects an animation's promise, with no reason, when the animation is paused.
const ignorePauses = (event) => event.reason === undefined && document.querySelector(".updatemenu-button") && event.preventDefault();

export default function ({ data }) {
  ignoreSecondClicks();
  addEventListener("unhandledrejection", ignorePauses);
  const state = (window.dlprioCourier ??= { outboxes: new Set() });
  if (state.key === JSON.stringify(data)) return;
  state.key = JSON.stringify(data);
  clearInterval(state.timer);
  state.timer = setInterval(() => watch(data, state.outboxes), WATCH_MS);
  watch(data, state.outboxes);
  state.badge?.remove();
  document.body.toggleAttribute("data-signed-in", data.team);
  if (!data.team) return;
  const leave = el("button", { type: "button", onclick: () => signOut(state.outboxes) }, "Sign out");
  state.badge = el("div", { class: "dl-who" }, el("span", { title: `${data.name}, ${data.role}` }, data.name), leave);
  (document.querySelector("[data-testid=stApp]") ?? document.body).append(state.badge);
}
