// Streamlit gives a page only the files that arrived. This tells it which were chosen.
export default function ({ data, setStateValue }) {
  const nameOf = (chip) => chip.querySelector("[data-testid=stFileChipName]")?.title;
  let [told, timer] = [null, null];
  const tell = () => {
    timer = null;
    const chips = document.querySelectorAll(`.st-key-${CSS.escape(data.uploader)} [data-testid=stFileChip]`);
    const names = [...new Set([...chips].map(nameOf).filter(Boolean))];
    if (JSON.stringify(names) === told) return;
    told = JSON.stringify(names);
    setStateValue("chosen", names);
  };
  const observer = new MutationObserver(() => (timer ??= setTimeout(tell)));
  observer.observe(document.body, { childList: true, subtree: true });
  return () => (observer.disconnect(), clearTimeout(timer));
}
