"use strict";

// The theme follows the system until the reader picks one. This runs before the page is painted.

function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

function setTheme(theme) {
  if (document.documentElement.dataset.theme === theme) return;
  document.documentElement.dataset.theme = theme;
  document.dispatchEvent(new Event("themechange"));
}

{
  const system = matchMedia("(prefers-color-scheme: dark)");
  let wasDark;
  // Paper counts as light, so printing changes the query's answer and then changes it back.
  system.onchange = () => {
    if (matchMedia("print").matches || system.matches === wasDark) return;
    wasDark = system.matches;
    setTheme(wasDark ? "dark" : "light");
  };
  system.onchange();
}
