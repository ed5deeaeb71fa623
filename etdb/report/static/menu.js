"use strict";

// The bar on top: the menu of sections, the links within the page, and the theme's button.
{
  const bar = document.querySelector("nav");
  const menu = bar.querySelector(".menu");
  const links = [...menu.children];
  const targetOf = (hash) => document.getElementById(hash.slice(1));

  function arrow(className, direction, text) {
    const onclick = () => menu.scrollBy({ left: direction * 0.6 * menu.clientWidth });
    // The keyboard needs no arrows, since the menu scrolls to the link that has the focus.
    return element("button", { className, onclick, tabIndex: -1, ariaHidden: "true" }, text);
  }
  const frame = element("div", { className: "menu-frame" });
  frame.append(arrow("before", -1, "‹"), menu, arrow("after", 1, "›"));
  markOverflow(menu, frame);

  const theme = element("button", { className: "theme", title: "Dark theme" });
  theme.ariaLabel = theme.title;
  theme.onclick = () => setTheme(isDark() ? "light" : "dark");
  const showTheme = () => (theme.ariaPressed = isDark());
  document.addEventListener("themechange", showTheme);
  showTheme();
  bar.append(frame, theme);

  // Marks the section under the bar, and keeps its link in sight.
  let current;
  function markCurrent() {
    const isAtEnd = scrollY > 0 && scrollY + innerHeight >= document.body.scrollHeight - 1;
    const line = isAtEnd ? innerHeight : bar.getBoundingClientRect().bottom + 40;
    const isReached = (link) => targetOf(link.hash).getBoundingClientRect().top <= line;
    const link = links.findLast(isReached) ?? links[0];
    if (link === current) return;
    current?.removeAttribute("aria-current");
    current = link;
    link.setAttribute("aria-current", "true");
    menu.scrollTo({ left: link.offsetLeft - (menu.clientWidth - link.offsetWidth) / 2 });
  }
  addEventListener("scroll", markCurrent, { passive: true });
  markCurrent();

  // Drawing moves what is below it, so the target is aimed at again once its neighbours are drawn.
  async function goTo(target) {
    const folded = target.closest("details");
    if (folded) folded.open = true;
    // Unlike scrollIntoView, this leaves a notebook around the report where it is.
    const aim = () => scrollBy(0, target.getBoundingClientRect().top - bar.offsetHeight);
    aim();
    const aimed = performance.now();
    const section = target.closest("section") ?? target;
    const above = section.previousElementSibling?.lastElementChild;
    await Promise.all([section, above].filter(Boolean).map(reach));
    if (lastInput < aimed) aim();
  }
  let lastInput = 0;
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(type, () => (lastInput = performance.now()), { passive: true, capture: true });
  }

  addEventListener("click", (event) => {
    const link = event.target.closest?.("a[href^='#']");
    const target = link && targetOf(link.hash);
    if (!target || event.defaultPrevented) return;
    // In a notebook's frame, the link would load the notebook's own address.
    if (location.protocol === "about:") {
      event.preventDefault();
      target.tabIndex = -1;
      target.focus({ preventScroll: true });
    } else if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    goTo(target);
  });

  addEventListener("DOMContentLoaded", () => {
    const isReturn = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
    const target = targetOf(location.hash);
    if (target && !isReturn) goTo(target);
  });
}
