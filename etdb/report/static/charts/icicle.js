"use strict";

// An icicle chart: its tree of boxes, their captions, and the path to the box that fills it.
class IcicleChart {
  kind = "icicle chart";
  keysHelp = "Arrow keys move. Enter zooms in, and Escape out.";

  constructor(plot, figure) {
    this.plot = plot;
    this.figure = figure;
    this.controls = element("div", { className: "chart-path", role: "group" });
    this.controls.ariaLabel = "Zoomed to";
    const [trace] = figure.data;
    this.levels = trace.maxdepth ?? Infinity;
    this.boxes = new Map();
    trace.ids.forEach((id, index) => {
      const parent = this.boxes.get(trace.parents[index]);
      const box = {
        id,
        parent,
        children: [],
        depth: parent ? parent.depth + 1 : 0,
        label: fromPlotlyText(trace.labels[index]).join(" "),
        amount: fromPlotlyText(trace.text[index]).join(" "),
        text: trace.hovertext[index],
        total: 0,
      };
      this.boxes.set(id, box);
      parent?.children.push(box);
      for (const holder of this.#pathTo(box)) holder.total += trace.values[index];
    });
    for (const box of this.boxes.values()) box.children.sort((a, b) => b.total - a.total);
    this.top = this.boxes.get(trace.ids[0]);
  }

  get isZoomed() {
    return Boolean(this.top.parent);
  }

  async draw() {
    const figure = themedFigure(this.figure);
    const rows = this.#rows();
    const shown = new Set(rows.flat());
    const pixels = this.plot.clientWidth / this.top.total;
    const lines = Math.floor((figure.layout.height / rows.length - 6) / (1.3 * CHART_FONT_SIZE));
    const caption = (box) =>
      shown.has(box) ? toPlotlyText(this.#caption(box, box.total * pixels - 10, lines)) : "";
    Object.assign(figure.data[0], { level: this.top.id, text: [...this.boxes.values()].map(caption) });
    await drawPlot(this.plot, figure);
    this.plot.on("plotly_icicleclick", ({ points }) => {
      const box = this.boxes.get(points[0].id);
      // Plotly has more to do with the shapes that were clicked, so they are replaced after that.
      setTimeout(() => (box === this.top ? this.zoomOut() : this.zoomIn(box)));
      return false;
    });
    this.#showPath();
  }

  // Returns as much of a box's name and amount as fits in a width and a number of lines.
  #caption({ label, amount }, room, lines) {
    if (room < 12) return [];
    const ending = chartTextWidth(amount) <= room ? [amount] : [];
    const wrapped = wrappedToFit(label, room);
    const fits = wrapped.every((line) => chartTextWidth(line) <= room);
    if (fits && wrapped.length + ending.length <= lines) return [...wrapped, ...ending];
    return [shortenedToFit(label, room), ...ending].filter(Boolean);
  }

  #showPath() {
    const hadFocus = this.controls.contains(document.activeElement);
    const above = this.#pathTo(this.top).slice(0, -1);
    const step = (box) =>
      element("button", { type: "button", onclick: () => this.zoomIn(box) }, box.label);
    const here = element("strong", { ariaCurrent: "location" }, this.top.label);
    this.controls.replaceChildren(...above.map(step), here, element("span", {}, this.top.amount));
    if (hadFocus) this.plot.focus({ preventScroll: true });
  }

  #pathTo(box) {
    const path = [];
    for (let step = box; step; step = step.parent) path.unshift(step);
    return path;
  }

  // Returns the boxes that are drawn, row by row and from left to right.
  #rows() {
    const rows = [];
    let row = [this.top];
    while (row.length && rows.length < this.levels) {
      rows.push(row);
      row = row.flatMap((box) => box.children);
    }
    return rows;
  }

  #boxOf(slice) {
    return this.boxes.get(slice.__data__.data.data.id);
  }

  box(mark) {
    const slice = [...this.plot.querySelectorAll(".slice")].find((s) => this.#boxOf(s) === mark);
    if (!slice || mark.depth - this.top.depth >= this.levels) return null;
    const corner = this.plot.getBoundingClientRect();
    const { left, right, top, bottom } = slice.querySelector("path").getBoundingClientRect();
    const [x, y] = [corner.left, corner.top];
    return { left: left - x, right: right - x, top: top - y, bottom: bottom - y };
  }

  place(mark) {
    const row = this.beside(mark);
    return `level ${mark.depth + 1}, ${row.indexOf(mark) + 1} of ${row.length}`;
  }

  first() {
    return this.top;
  }

  at(x, y) {
    const corner = this.plot.getBoundingClientRect();
    const slice = document.elementFromPoint(corner.left + x, corner.top + y)?.closest(".slice");
    return slice ? this.#boxOf(slice) : undefined;
  }

  vertical(mark, step) {
    return step < 0 ? mark.parent : mark.children[0];
  }

  beside(mark) {
    return this.#rows()[mark.depth - this.top.depth] ?? [mark];
  }

  // Zooms as little as is needed to draw a box.
  async reveal(mark) {
    const path = this.#pathTo(mark);
    if (!path.includes(this.top)) await this.zoomIn(mark);
    else if (mark.depth - this.top.depth >= this.levels) await this.zoomIn(path.at(-this.levels));
  }

  async zoomIn(mark) {
    this.top = mark;
    await this.draw();
    this.plot.dispatchEvent(new Event("chartzoom"));
  }

  async zoomOut() {
    if (this.isZoomed) await this.zoomIn(this.top.parent);
  }

  // Returns what a second tap on a box does, and the words for it.
  secondTap(mark) {
    if (mark !== this.top) return { help: "Tap again to zoom in.", act: () => this.zoomIn(mark) };
    return this.isZoomed ? { help: "Tap again to zoom out.", act: () => this.zoomOut() } : null;
  }
}
