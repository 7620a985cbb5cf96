// Asks the server what has become of the batch: it may have ended, or its opinions changed.

const STANDING_MS = 3000;

/** Calls `onNews` with each reply. Returns the way to stop. */
function watchStanding({ view, outbox }, api, onNews) {
  const path = `batches/${view.uid}/standing${view.revisit ? `?revisited=${view.revision}` : ""}`;
  let [asking, again, stopped] = [false, false, false];
  const ask = async () => {
    if (asking) return (again = true); // one at a time, so that no reply overtakes a newer one
    [asking, again] = [true, false];
    const news = await api.call(path).catch(() => null); // the outbox reports a server that is down
    asking = false;
    if (stopped) return;
    if (news) onNews(news);
    if (again) ask();
  };
  const askIfShown = () => document.hidden || ask();
  const timer = setInterval(askIfShown, STANDING_MS);
  document.addEventListener("visibilitychange", askIfShown);
  outbox.onOvertaken = ask;
  return () => {
    stopped = true;
    clearInterval(timer);
    document.removeEventListener("visibilitychange", askIfShown);
    if (outbox.onOvertaken === ask) outbox.onOvertaken = () => {};
  };
}
