"use strict";

// A section's tables: one is shown at a time, and it sorts, filters, pages and follows the charts.
{
  const PAGE_ROWS = 10;
  const LONG_TEXT = 48; // A column with sentences longer than this wraps.
  // Numbers that name something, and so get no separators.
  const IDENTIFIER = /(^|_)(id|index|iteration|instruction|position|handle|step|line|code)$/;
  // These say what a row is part of, and not which row it is.
  const CONTEXT = new Set(["method", "phase", "stage"]);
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

  function cellText({ name, cells, numbers }, row) {
    const cell = cells[row] ?? "-";
    if (!numbers || IDENTIFIER.test(name)) return cell;
    return cell.replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
  }

  // The column that stays in sight: of the texts before the first figure, the one that best tells
  // the rows apart.
  function nameColumn(columns) {
    const firstFigure = columns.findIndex(({ name, numbers }) => numbers && !IDENTIFIER.test(name));
    const leading = firstFigure < 0 ? columns : columns.slice(0, firstFigure);
    const own = leading.filter(({ name }) => !CONTEXT.has(name));
    const texts = own.filter(({ numbers }) => !numbers);
    const variety = (column) => new Set(column.cells).size;
    // A later column must be clearly better, since a reason or a source line varies as well.
    const better = (best, column) => (variety(column) > 2 * variety(best) ? column : best);
    return texts.length ? texts.reduce(better) : (own[0] ?? columns[0]);
  }

  function columnClasses(columns) {
    const named = nameColumn(columns);
    return columns.map((column) => {
      const isLong = column.cells.some((cell) => cell?.length > LONG_TEXT);
      const isProse = isLong && column.cells.some((cell) => cell?.includes(" "));
      const classes = [column === named ? "name" : column.numbers && "number", isProse && "prose"];
      return classes.filter(Boolean).join(" ");
    });
  }

  // Lets a name wrap between its parts, but not before its unit.
  function breakable(text) {
    return text.split(/(?<=[._/])(?=[a-z])(?!(?:ms|pct|py:\d+)$)/i).flatMap((part) => [element("wbr"), part]);
  }

  function list(className, messages) {
    const sentences = messages.map((message) => message.replace(/\.?$/, "."));
    const items = sentences.map((sentence) => element("li", {}, ...withCode(sentence)));
    return element("ul", { className }, ...items);
  }

  // Those of a chart's conditions that a table has a column for, as `[column, value]`. A table with
  // one row for each of the chart's views is there to compare them, and so gets none.
  function conditionsOn(columns, where) {
    const keys = columns.filter(({ name }) => Object.hasOwn(where, name));
    const views = columns[0].cells.map((_, row) => keys.map(({ cells }) => cells[row]).join("\n"));
    if (new Set(views).size === views.length) return [];
    return keys.map((column) => [column, where[column.name]]);
  }

  // The method or phase that all these rows share, which is said once instead of on each.
  function sharedColumns(columns, rows) {
    const isShared = ({ cells }) => rows.every((row) => cells[row] === cells[rows[0]]);
    return rows.length < 2 ? [] : columns.filter((c) => CONTEXT.has(c.name) && isShared(c));
  }

  function meets(row, conditions) {
    return conditions.every(([{ cells, numbers }, value]) => {
      return (typeof value === "number" && numbers ? numbers : cells)[row] === value;
    });
  }

  // Returns a table's element, and a function that filters its rows.
  function makeTable({ title, columns, notes, warnings }) {
    const order = columns[0].cells.map((_, row) => row);
    const classes = columnClasses(columns);
    const texts = [];
    let isWanted = () => true;
    let shared = [];
    let first = 0;

    const body = element("tbody");
    const count = element("span", { className: "count", role: "status" });
    const context = element("span", { className: "context" });
    const back = pageButton("Previous", -PAGE_ROWS);
    const next = pageButton("Next", PAGE_ROWS);
    const headers = columns.map((column, index) => {
      const button = element("button", { onclick: () => sort(index) }, ...breakable(column.name));
      return element("th", { scope: "col", className: classes[index] }, button);
    });
    const table = element("table", {}, element("thead", {}, element("tr", {}, ...headers)), body);
    const scroller = element("div", { className: "scroll", tabIndex: 0, role: "group" }, table);
    const frame = element("div", { className: "table-frame" }, scroller);
    const markEdges = markOverflow(scroller, frame);
    scroller.ariaLabel = title;

    // A button that is truly disabled would drop the keyboard's focus on the last page.
    function pageButton(text, step) {
      const button = element("button", {}, text);
      button.onclick = () => button.ariaDisabled === "true" || draw(first + step);
      return button;
    }

    function tableRow(row) {
      const cells = columns.map((column, index) => {
        const text = cellText(column, row);
        const parts = classes[index] && !column.numbers ? breakable(text) : [text];
        const properties = { className: classes[index], hidden: shared.includes(column) };
        return element("td", properties, element("span", {}, ...parts));
      });
      return element("tr", {}, ...cells);
    }

    function draw(from) {
      first = from;
      const rows = order.filter(isWanted);
      const shown = rows.slice(first, first + PAGE_ROWS);
      body.replaceChildren(...shown.map(tableRow));
      const last = first + shown.length;
      const [start, end, all] = [first + 1, last, rows.length].map((n) => n.toLocaleString("en"));
      count.textContent = rows.length ? `Rows ${start} to ${end} of ${all}` : "No rows";
      back.ariaDisabled = first === 0;
      next.ariaDisabled = last === rows.length;
      back.hidden = next.hidden = rows.length <= PAGE_ROWS;
      requestAnimationFrame(markEdges);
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

    // A number is found with or without its separators.
    function textOf(row) {
      const forms = (column) => (column.cells[row] ? [column.cells[row], cellText(column, row)] : []);
      return (texts[row] ??= columns.flatMap(forms).join("\n").toLowerCase());
    }

    function filter(query, conditions) {
      const words = query.toLowerCase().split(/\s+/).filter(Boolean);
      isWanted = (row) => meets(row, conditions) && words.every((w) => textOf(row).includes(w));
      const rows = order.filter((row) => meets(row, conditions));
      shared = sharedColumns(columns, rows);
      headers.forEach((header, index) => (header.hidden = shared.includes(columns[index])));
      const known = shared.filter(({ cells }) => cells[rows[0]] !== null);
      context.textContent = known.map(({ name, cells }) => `${name} ${cells[rows[0]]}`).join(", ");
      draw(0);
    }

    const place = element("span", { className: "place" }, count, context);
    const pager = element("div", { className: "pager" }, place, back, next);
    const view = element("div", {}, list("warnings", warnings), frame, pager, list("notes", notes));
    return { view, filter };
  }

  // What each section's chart shows. A chart may say so before the section's tables are drawn.
  const shownWhere = new WeakMap();
  for (const section of document.querySelectorAll("section")) {
    section.addEventListener("viewchange", ({ detail }) => {
      if (Object.keys(detail.where ?? {}).length || section.querySelectorAll(".chart").length < 2) {
        shownWhere.set(section, detail.where);
      }
    });
  }

  fillEach("tables", (holder, tables) => {
    const section = holder.parentElement;
    const made = [];
    let chosen;

    const body = element("div");
    const tabs = tables.map(({ title }, i) => element("button", { onclick: () => show(i) }, title));
    const search = element("input", { type: "search", placeholder: "Filter rows", oninput: filter });
    search.ariaLabel = search.placeholder;
    const follows = element("input", { type: "checkbox", checked: true, onchange: filter });
    const scopeText = element("span");
    const scope = element("label", { className: "scope" }, follows, scopeText);

    function filter() {
      const { columns } = tables[chosen];
      const conditions = conditionsOn(columns, shownWhere.get(section) ?? {});
      const named = conditions.filter(([, value]) => value !== null);
      const words = named.map(([{ name, numbers }, value]) => (numbers ? `${name} ${value}` : value));
      scopeText.textContent = `Only ${words.join(", ") || "the chart's rows"}`;
      scope.hidden = columns[0].cells.every((_, row) => meets(row, conditions));
      made[chosen].filter(search.value, follows.checked ? conditions : []);
    }

    function show(index) {
      chosen = index;
      tabs.forEach((tab, i) => (tab.ariaPressed = i === chosen));
      made[chosen] ??= makeTable(tables[chosen]);
      filter();
      body.replaceChildren(made[chosen].view);
    }

    const choices = element("div", { className: "tabs", role: "group" }, ...tabs);
    choices.ariaLabel = "Table";
    const filters = element("div", { className: "filters" }, search, scope);
    holder.append(element("div", { className: "table-bar" }, choices, filters), body);
    section.addEventListener("viewchange", filter);
    show(0);
  });
}
