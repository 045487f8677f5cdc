// Small comforts. Every page works without them.
"use strict";

{
  const root = document.documentElement;

  // Storage is refused in some private windows; the theme then lasts for one page.
  const remembered = (action) => {
    try {
      return action(localStorage);
    } catch {
      return null;
    }
  };
  const theme = remembered((storage) => storage.getItem("theme"));
  if (theme) root.dataset.theme = theme;

  const switchTheme = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    remembered((storage) => storage.setItem("theme", root.dataset.theme));
    document.dispatchEvent(new Event("themechange"));
  };

  // The clipboard needs HTTPS or loopback; elsewhere the text is left selected.
  const copy = async (button) => {
    const source = button.parentElement.querySelector("pre, code");
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-theme-switch]")) switchTheme();
    if (target.matches("[data-copy]")) copy(target);
  });

  // An arrow key changes a closed list at once, but the choice is made only with Enter.
  let isBrowsing = false;
  document.addEventListener("keydown", ({ target, key }) => {
    if (!target.matches("[data-submit]")) return;
    if (key === "Enter" && target.dataset.changed) return target.form.requestSubmit();
    isBrowsing = key !== "Enter";
    setTimeout(() => (isBrowsing = false));
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-submit]")) {
      if (isBrowsing) target.dataset.changed = "true";
      else target.form.requestSubmit();
    }
    if (target.matches('[form="ticked"]')) {
      const others = document.querySelectorAll('[form="ticked"]:checked');
      // A third tick takes the place of the oldest.
      target.dataset.at = performance.now();
      if (others.length > 2) [...others].sort((a, b) => (a.dataset.at ?? 0) - (b.dataset.at ?? 0))[0].checked = false;
    }
    if (target.dataset.mostBytes) {
      const most = Number(target.dataset.mostBytes);
      const isTooLarge = target.files[0]?.size > most;
      target.setCustomValidity(isTooLarge ? `The file is larger than the limit of ${most / 2 ** 20} MiB.` : "");
      target.reportValidity();
    }
  });

  document.addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      search.focus();
    }
  });

  // Sorting or paging a folded table comes back to it by its anchor.
  document.addEventListener("DOMContentLoaded", () => {
    const target = document.getElementById(location.hash.slice(1));
    if (target instanceof HTMLDetailsElement) target.open = true;
  });
}
