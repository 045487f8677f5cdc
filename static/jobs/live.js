// Keeps the parts of a page that are marked data-live up to date.
"use strict";

{
  const PAUSE_MS = 2000;
  const liveParts = () => [...document.querySelectorAll("[data-live]")];

  // Replacing a part would take the keyboard's focus or the selection away.
  const isInUse = (part) =>
    part.querySelector(":focus-visible, :active") ||
    (!getSelection().isCollapsed && getSelection().containsNode(part, true));

  const replace = (part, fresh) => {
    const frames = (within) => [...within.querySelectorAll("[role=region]")];
    const places = new Map(frames(part).map((f) => [f.ariaLabel, [f.scrollLeft, f.scrollTop]]));
    part.replaceWith(fresh);
    for (const frame of frames(fresh)) frame.scrollTo(...(places.get(frame.ariaLabel) ?? [0, 0]));
  };

  const refresh = async () => {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of liveParts()) {
      const fresh = page.getElementById(part.id);
      if (fresh && !isInUse(part)) replace(part, fresh);
    }
  };

  const keepFresh = async () => {
    // While the server is away, the page stays as it is.
    if (!document.hidden) await refresh().catch(() => {});
    if (liveParts().length) setTimeout(keepFresh, PAUSE_MS);
  };
  if (liveParts().length) setTimeout(keepFresh, PAUSE_MS);
}
