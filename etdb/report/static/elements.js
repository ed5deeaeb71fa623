"use strict";

// What the other scripts build on: elements, drawing on demand, and plotly.js.

// Strings among the children become text nodes, so no name is ever read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Returns the children that show a text, with what it has in backticks as code.
function withCode(text) {
  return text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? element("code", {}, part) : part));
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
      if (holder === document.activeElement) holder.tabIndex = -1;
      else holder.removeAttribute("tabindex");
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
    // Tab stops here and so has it drawn. Otherwise it would skip the controls that are to come.
    holder.tabIndex = 0;
    holder.addEventListener("focus", () => reach(holder), { once: true });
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

// Keeps `data-more-before` and `data-more-after` on `frame` while `scroller` has content out of
// sight on that side. Returns a function to call when the content changes.
function markOverflow(scroller, frame) {
  function mark() {
    const { scrollLeft, clientWidth, scrollWidth } = scroller;
    frame.toggleAttribute("data-more-before", scrollLeft > 1);
    frame.toggleAttribute("data-more-after", scrollLeft + clientWidth < scrollWidth - 1);
  }
  scroller.addEventListener("scroll", mark, { passive: true });
  new ResizeObserver(mark).observe(scroller);
  return mark;
}
