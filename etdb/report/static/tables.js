"use strict";

const PAGE_ROWS = 10;
const textOrder = new Intl.Collator("en", { numeric: true }).compare;

// Numbers sort by their value and not by how they are shown. Missing cells always come last.
function rowOrder(column, direction) {
  const keys = column.numbers ?? column.cells;
  const compare = column.numbers ? (a, b) => a - b : textOrder;
  return (a, b) => {
    if (keys[a] === null || keys[b] === null) return (keys[a] === null) - (keys[b] === null);
    return direction * compare(keys[a], keys[b]);
  };
}

function tableRow(columns, row) {
  const cells = columns.map(({ cells, numbers }) =>
    element("td", { className: numbers ? "number" : "" }, cells[row] ?? "-"),
  );
  return element("tr", {}, ...cells);
}

function list(className, messages) {
  return element("ul", { className }, ...messages.map((message) => element("li", {}, message)));
}

// A table that sorts and pages. Returns its element, and a function that filters it.
function makeTable({ columns, notes, warnings }) {
  const order = columns[0].cells.map((_, row) => row);
  const texts = order.map((row) => columns.map((c) => c.cells[row] ?? "").join("\n").toLowerCase());
  let words = [];
  let first = 0;

  const body = element("tbody");
  const count = element("span", { className: "count" });
  const back = element("button", { onclick: () => draw(first - PAGE_ROWS) }, "Previous");
  const next = element("button", { onclick: () => draw(first + PAGE_ROWS) }, "Next");
  const headers = columns.map((column, index) => {
    const button = element("button", { onclick: () => sort(index) }, column.name);
    return element("th", { scope: "col", className: column.numbers ? "number" : "" }, button);
  });

  function draw(from) {
    first = from;
    const rows = order.filter((row) => words.every((word) => texts[row].includes(word)));
    const shown = rows.slice(first, first + PAGE_ROWS);
    body.replaceChildren(...shown.map((row) => tableRow(columns, row)));
    const last = first + shown.length;
    count.textContent = rows.length ? `Rows ${first + 1} to ${last} of ${rows.length}` : "No rows";
    back.disabled = first === 0;
    next.disabled = last === rows.length;
    back.hidden = next.hidden = rows.length <= PAGE_ROWS;
  }

  // The first click puts the largest number, or the first name, on top.
  function sort(index) {
    const was = headers[index].getAttribute("aria-sort");
    const isDescending = was ? was === "ascending" : Boolean(columns[index].numbers);
    headers.forEach((header) => header.removeAttribute("aria-sort"));
    headers[index].setAttribute("aria-sort", isDescending ? "descending" : "ascending");
    order.sort(rowOrder(columns[index], isDescending ? -1 : 1));
    draw(0);
  }

  function filter(query) {
    words = query.toLowerCase().split(/\s+/);
    draw(0);
  }

  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headers)), body);
  const pager = element("div", { className: "pager" }, count, back, next);
  const rows = element("div", { className: "scroll" }, table);
  const view = element("div", {}, list("warnings", warnings), rows, pager, list("notes", notes));
  return { view, filter };
}

fillEach("tables", (holder, tables) => {
  const made = [];
  let current;
  const body = element("div");
  const search = element("input", { type: "search", placeholder: "Filter rows" });
  search.setAttribute("aria-label", "Filter rows");
  search.oninput = () => current.filter(search.value);
  const tabs = tables.map(({ title }, i) => element("button", { onclick: () => show(i) }, title));

  function show(chosen) {
    tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", i === chosen));
    current = made[chosen] ??= makeTable(tables[chosen]);
    current.filter(search.value);
    body.replaceChildren(current.view);
  }

  holder.append(element("div", { className: "tabs" }, ...tabs, search), body);
  show(0);
});
