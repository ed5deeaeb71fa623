"use strict";

// What the other scripts build on: elements, drawing on demand, plotly.js and the theme.

// Strings among the children become text nodes, so no name is ever read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// For each holder, a function that fills it once and returns a promise of that.
const holderFills = new Map();
const holderWatcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && reach(entry.target)),
  { rootMargin: "200px 0px" },
);

// Calls `fill`, which may be async, with each element of a class and the JSON inside it. That
// happens when the element nears the window, when it is passed to `reach`, or before printing.
function fillEach(className, fill) {
  for (const holder of document.querySelectorAll(`section > .${className}`)) {
    let filled;
    async function fillHolder() {
      holderWatcher.unobserve(holder);
      try {
        await fill(holder, JSON.parse(holder.firstElementChild.textContent));
      } catch (error) {
        holder.append(element("p", { className: "missing" }, `This could not be drawn: ${error}`));
        throw error;
      } finally {
        holder.removeAttribute("aria-busy");
      }
    }
    holderFills.set(holder, () => (filled ??= fillHolder()));
    holderWatcher.observe(holder);
  }
}

// Fills the holders that are in an element or around it, and resolves when they are drawn.
async function reach(place) {
  const related = [...holderFills].filter(([h]) => place.contains(h) || h.contains(place));
  await Promise.all(related.map(([, fill]) => fill()));
}

// Resolves to plotly.js. The page holds it as text, since evaluating it is most of the time to open.
async function plotly() {
  if (!window.Plotly) {
    const source = document.getElementById("plotly-source");
    source.replaceWith(element("script", { textContent: source.textContent }));
  }
  return window.Plotly;
}

function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

function setTheme(theme) {
  if (document.documentElement.dataset.theme === theme) return;
  document.documentElement.dataset.theme = theme;
  document.dispatchEvent(new Event("themechange"));
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
systemIsDark.onchange = () => setTheme(systemIsDark.matches ? "dark" : "light");
systemIsDark.onchange();

addEventListener("beforeprint", () => reach(document.body));
