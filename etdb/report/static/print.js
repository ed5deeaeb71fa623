"use strict";

// On paper the page is light, drawn whole and unfolded. It keeps its width on the screen, which
// the charts were drawn for, and is scaled to fit.
{
  const PAPER_WIDTH = 700; // The pixels between the margins of A4 or Letter.
  let restore;

  addEventListener("beforeprint", () => {
    if (restore) return;
    const { style, dataset } = document.documentElement;
    const { theme } = dataset;
    const folded = document.querySelectorAll("#findings details:not([open]), #empty:not([open])");
    const width = Math.max(PAPER_WIDTH, document.querySelector("section").offsetWidth);
    style.setProperty("--print-width", `${width}px`);
    style.setProperty("--print-zoom", PAPER_WIDTH / width);
    folded.forEach((details) => (details.open = true));
    setTheme("light");
    reach(document.body);
    restore = () => {
      folded.forEach((details) => (details.open = false));
      setTheme(theme);
    };
  });

  addEventListener("afterprint", () => {
    restore?.();
    restore = undefined;
  });

  // The browser does not wait for what `beforeprint` starts, so these draw everything first.
  async function drawAndPrint() {
    await Promise.allSettled([reach(document.body)]);
    print();
  }

  if (window === top) {
    document.querySelector("header").append(element("button", { onclick: drawAndPrint }, "Print"));
    addEventListener("keydown", (event) => {
      if (event.key !== "p" || !(event.ctrlKey || event.metaKey) || event.altKey) return;
      event.preventDefault();
      drawAndPrint();
    });
  }
}
