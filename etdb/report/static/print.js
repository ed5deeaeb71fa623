"use strict";

// On paper the page is light, drawn whole and unfolded. It keeps its width on the screen, which
// the charts were drawn for, and is scaled to fit.
{
  const PAPER_WIDTH = 700; // The pixels between the margins of A4 or Letter.
  const TABLE_ZOOM = 0.8; // As in tables.css.
  let width;
  let restore;

  // Paper does not scroll, so a table's last columns are named below it if they do not fit.
  function fitTable(holder) {
    const [table, pager] = ["table", ".pager"].map((part) => holder.querySelector(part));
    if (!table) return;
    let room = width / TABLE_ZOOM;
    const headers = [...table.rows[0].cells];
    const cut = headers.filter((header) => (room -= header.offsetWidth) < 0 && !header.hidden);
    for (const row of table.rows) {
      headers.forEach((header, i) => row.cells[i].classList.toggle("unprinted", cut.includes(header)));
    }
    if (cut.length) pager.dataset.unprinted = cut.map((header) => header.textContent).join(", ");
    else delete pager.dataset.unprinted;
  }

  addEventListener("beforeprint", () => {
    if (restore) return;
    const { style, dataset } = document.documentElement;
    const { theme } = dataset;
    const folded = document.querySelectorAll("#findings details:not([open]), #empty:not([open])");
    width = Math.max(PAPER_WIDTH, document.querySelector("section").offsetWidth);
    style.setProperty("--print-width", `${width}px`);
    style.setProperty("--print-zoom", PAPER_WIDTH / width);
    folded.forEach((details) => (details.open = true));
    setTheme("light");
    reach(document.body);
    document.querySelectorAll(".tables").forEach(fitTable);
    restore = () => {
      folded.forEach((details) => (details.open = false));
      setTheme(theme);
    };
  });

  // A chart that is first drawn for printing has its section's rows drawn again.
  addEventListener("viewchange", ({ target }) => {
    if (restore) target.closest("section").querySelectorAll(".tables").forEach(fitTable);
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
