// Keeps a page current, copies scripts and asks before a cancel. The pages work without it.
"use strict";

const main = () => document.querySelector("main");

// Typing, selecting or a button held down must not have the page pulled from under it.
const isInUse = () =>
  main().querySelector("input:focus, :active") || !getSelection().isCollapsed;

function replace(fresh) {
  for (const details of main().querySelectorAll("details[id]")) {
    fresh.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  const next = fresh.querySelector("main");
  if (isInUse() || next.isEqualNode(main())) return;
  const stops = () => [...main().querySelectorAll("a[href], button, summary")];
  const focused = stops().indexOf(document.activeElement);
  const had = document.activeElement.outerHTML;
  main().replaceWith(next);
  document.title = fresh.title;
  if (focused >= 0) {
    const same = stops()[focused]?.outerHTML === had ? stops()[focused] : undefined;
    (same ?? stops().find((stop) => stop.outerHTML === had))?.focus({ preventScroll: true });
  }
}

async function follow() {
  while (main().dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, 1000 * main().dataset.refresh));
    if (document.hidden) continue;
    const page = await fetch(location.href, { signal: AbortSignal.timeout(20000) })
      .then((response) => response.ok && response.text())
      .catch(() => false);
    document.getElementById("stale").hidden = Boolean(page);
    if (page) replace(new DOMParser().parseFromString(page, "text/html"));
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const script = target.closest("section").querySelector("pre");
  try {
    await navigator.clipboard.writeText(script.textContent);
    target.textContent = "Copied";
  } catch {
    // Over plain HTTP there is no clipboard.
    getSelection().selectAllChildren(script);
    target.textContent = "Selected";
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

follow();
