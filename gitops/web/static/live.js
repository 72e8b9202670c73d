// Keeps the page current by fetching it again and patching what differs, so focus, scrolling and open diffs stay.
"use strict";

function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName || shown.id !== fresh.id) {
    shown.replaceWith(fresh);
  } else if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
  } else if (!shown.isEqualNode(fresh)) {
    patchAttributes(shown, fresh);
    const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
    after.forEach((child, index) => (before[index] ? patch(before[index], child) : shown.append(child)));
    before.slice(after.length).forEach((child) => child.remove());
  }
}

function patchAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

async function refresh() {
  const response = await fetch(location.origin + location.pathname + location.search, {
    signal: AbortSignal.timeout(10000),
  });
  if (!response.ok) throw new Error(`the service answered ${response.status}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = fresh.title;
  patch(document.querySelector("main"), fresh.querySelector("main"));
}

async function keepCurrent() {
  const notice = document.getElementById("offline");
  let seconds;
  while ((seconds = document.querySelector("main").dataset.refresh)) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (document.hidden) continue;
    try {
      await refresh();
      notice.textContent = "";
    } catch (failure) {
      notice.textContent = `This page is out of date, and will keep trying: ${failure.message}`;
    }
  }
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

keepCurrent();
