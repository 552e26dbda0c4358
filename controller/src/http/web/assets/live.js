// Keeps a page current, sends some forms without leaving it, and copies scripts. The pages work
// without it.
"use strict";

const main = document.querySelector("main");
// Rises with each action, so that an older refresh cannot undo what it shows.
let actions = 0;

const keyOf = (node) => node.getAttribute?.("id") ?? node.nodeName;

// Changes only what differs, so that what is typed, focused, selected, opened or scrolled stays so.
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element)) {
    node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const spare = Map.groupBy(node.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  let next = node.firstChild;
  for (const [kept, child] of pairs) {
    // An element that is moved loses its focus, so the text in its way moves instead.
    while (kept instanceof Element && next instanceof Text) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else node.insertBefore(kept ?? child, next);
    if (kept) update(kept, child);
  }
}

// Gives nothing if the controller does not answer.
async function load(address, options) {
  try {
    const response = await fetch(address, { ...options, signal: AbortSignal.timeout(20000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return page.querySelector("main") && { response, page };
  } catch {
    return null;
  }
}

function show(page) {
  document.getElementById("stale").hidden = Boolean(page);
  if (!page) return;
  update(main, page.querySelector("main"));
  document.title = page.title;
}

async function follow() {
  while (main.dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, 1000 * main.dataset.refresh));
    if (document.hidden || !main.dataset.refresh) continue;
    const asked = actions;
    const answer = await load(location.href);
    if (asked === actions) show(answer?.response.ok && answer.page);
  }
}

async function sendInPlace(address) {
  actions += 1;
  const answer = await load(address, { method: "POST" });
  actions += 1;
  if (answer?.response.ok) history.replaceState(null, "", answer.response.url);
  show(answer?.page);
}

async function copy(button) {
  const script = button.closest("section").querySelector("pre");
  try {
    await navigator.clipboard.writeText(script.textContent);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP there is no clipboard.
    getSelection().selectAllChildren(script);
    button.textContent = "Selected";
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  // By the second click of a double one, another button may be under the pointer.
  if (button && (event.detail > 1 || button.ariaDisabled === "true")) event.preventDefault();
  else if (button?.matches("[data-copy]")) copy(button);
});

document.addEventListener("submit", (event) => {
  const { confirm: question, inPlace } = event.target.dataset;
  if (question && !confirm(question)) {
    event.preventDefault();
  } else if (inPlace !== undefined) {
    event.preventDefault();
    sendInPlace(event.submitter.formAction);
  }
});

follow();
