// Keeps the parts of a page that are marked data-live up to date.
"use strict";

{
  const PAUSE_MS = 1500;
  const liveParts = () => [...document.querySelectorAll("[data-live]")];

  // Nodes are changed in place, which keeps the focus, the selection and each scroll position.
  const update = (old, fresh) => {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
      else old.data = fresh.data;
      return;
    }
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    updateChildren(old, fresh);
  };

  // An id says what a node stands for, so one job's Cancel button never becomes another's.
  const isSame = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;

  const updateChildren = (parent, fresh) => {
    let next = parent.firstChild;
    for (const wanted of [...fresh.childNodes]) {
      let match = next;
      while (wanted.id && match && !isSame(match, wanted)) match = match.nextSibling;
      if (match && isSame(match, wanted)) {
        while (next !== match) {
          next = next.nextSibling;
          next.previousSibling.remove();
        }
        next = match.nextSibling;
        update(match, wanted);
      } else {
        parent.insertBefore(wanted, next);
      }
    }
    while (next?.nextSibling) next.nextSibling.remove();
    next?.remove();
  };

  const refresh = async () => {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of liveParts()) {
      const fresh = page.getElementById(part.id);
      if (fresh) update(part, fresh);
    }
  };

  const keepFresh = async () => {
    // While the server is away, the page stays as it is.
    if (!document.hidden) await refresh().catch(() => {});
    if (liveParts().length) setTimeout(keepFresh, PAUSE_MS);
  };
  if (liveParts().length) setTimeout(keepFresh, PAUSE_MS);
}
