// The zoomed range and the hidden lines are kept in the address. The server wrote this page's
// links before they were chosen, so the links that page or sort are given them too.
const KEPT = { 'a[rel="prev"], a[rel="next"], th a': ["hide", "by", "from", "to"], "a[data-keeps-lines]": ["hide"] };

export const chosen = (name) => new URLSearchParams(location.search).getAll(name);

export function choose(values) {
  window.history.replaceState(null, "", withValues(location.href, values));
  updateLinks();
}

export function updateLinks() {
  for (const [selector, names] of Object.entries(KEPT)) {
    const values = Object.fromEntries(names.map((name) => [name, chosen(name)]));
    for (const link of document.querySelectorAll(selector)) {
      if (link.pathname === location.pathname) link.href = withValues(link.href, values);
    }
  }
}

function withValues(href, values) {
  const address = new URL(href);
  for (const [name, each] of Object.entries(values)) {
    address.searchParams.delete(name);
    for (const value of each) address.searchParams.append(name, value);
  }
  return address;
}
