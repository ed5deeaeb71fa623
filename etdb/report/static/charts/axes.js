"use strict";

// A chart of bars, points or lines: where its marks are, and zooming along its x axis.
class AxesChart {
  constructor(plot, figure) {
    this.plot = plot;
    this.figure = figure;
    this.hasRows = figure.data.some((trace) => trace.orientation === "h");
    this.canZoom = !figure.layout.xaxis?.fixedrange;
    this.keysHelp = `Arrow keys move.${this.canZoom ? " Enter zooms in, and Escape out." : ""}`;
    this.controls = element("div", { className: "chart-zoom" });
    if (this.canZoom) this.#addZoomButtons();
  }

  get kind() {
    const shown = this.figure.data.find((trace) => trace.hovertext) ?? this.figure.data[0];
    if (shown?.type === "bar") return shown.base && this.canZoom ? "timeline" : "bar chart";
    return shown?.mode?.includes("lines") ? "line chart" : "scatter chart";
  }

  get isZoomed() {
    return Boolean(this.zoom);
  }

  async draw() {
    const figure = themedFigure(this.figure);
    fitChartLabels(figure, this.plot.clientWidth);
    // A drag zooms along x alone, as the buttons and the keys do.
    figure.layout.yaxis = { ...figure.layout.yaxis, fixedrange: true };
    await drawPlot(this.plot, figure);
    this.wholeRange = [...this.#axis("x").range];
    if (this.zoom) await Plotly.relayout(this.plot, { "xaxis.range": [...this.zoom] });
    hideCrowdedTicks(this.plot);
    this.plot.on("plotly_afterplot", () => hideCrowdedTicks(this.plot));
    this.plot.on("plotly_relayout", () => this.#rememberZoom());
    this.plot.on("plotly_doubleclick", () => setTimeout(() => this.zoomOut()));
  }

  // In reading order. They are listed on first use, since most charts are only looked at.
  get marks() {
    if (this.listed) return this.listed;
    const marks = new Map();
    for (const points of this.plot.calcdata) {
      const { trace } = points[0];
      if (!Array.isArray(trace.hovertext) || trace.hoverinfo === "skip") continue;
      points.forEach((point, index) => {
        const mark = this.#mark(trace, point, trace.hovertext[index]);
        if (!mark.text || ![...mark.x, ...mark.y].every(Number.isFinite)) return;
        // Traces that say the same at one place, such as the parts of a stacked bar, are one mark.
        const key = `${trace.type === "bar" ? index : mark.x} ${mark.text}`;
        const same = marks.get(key) ?? mark;
        for (const axis of ["x", "y"]) {
          const ends = [...mark[axis], ...same[axis]];
          mark[axis] = [Math.min(...ends), Math.max(...ends)];
        }
        marks.set(key, mark);
      });
    }
    this.listed = [...marks.values()].sort((a, b) => a.row - b.row || a.x[0] - b.x[0]);
    return this.listed;
  }

  #mark({ type, orientation, xaxis, yaxis }, { x, y, p, p0, p1, s0, s1 }, text) {
    const mark = { text, xaxis, yaxis, row: 0 };
    if (type !== "bar") return { ...mark, x: [x], y: [y], row: this.hasRows ? y : 0 };
    if (orientation === "h") return { ...mark, x: [s0, s1], y: [p0, p1], row: p };
    return { ...mark, x: [p0, p1], y: [s0, s1] };
  }

  // Plotly has no public way to turn values into pixels; its full layout's axes do that.
  #axis(id) {
    return this.plot._fullLayout[`${id[0]}axis${id.slice(1)}`];
  }

  // Returns the part of a mark that shows, in pixels from the plot's corner, or else nothing.
  box(mark) {
    const [across, down] = [[mark.xaxis, mark.x], [mark.yaxis, mark.y]].map(([id, ends]) => {
      const axis = this.#axis(id);
      const [low, high] = ends.map((end) => axis.c2p(end, true)).sort((a, b) => a - b);
      if (high < -1 || low > axis._length + 1) return null;
      return [Math.max(low, 0), Math.min(high, axis._length)].map((at) => at + axis._offset);
    });
    return across && down && { left: across[0], right: across[1], top: down[0], bottom: down[1] };
  }

  place(mark) {
    return `${this.marks.indexOf(mark) + 1} of ${this.marks.length}`;
  }

  first() {
    return this.marks.find((mark) => this.box(mark)) ?? this.marks[0];
  }

  // Returns the mark nearest to a point. Among rows of bars, the row counts most.
  at(x, y) {
    return leastOf(this.marks, (mark) => {
      const box = this.box(mark);
      if (!box) return Infinity;
      const across = Math.max(box.left - x, 0, x - box.right);
      const down = Math.max(box.top - y, 0, y - box.bottom);
      return Math.hypot(across, this.hasRows ? down * 100 : down / 2);
    });
  }

  // Returns the mark one step up (-1) or down (1): in rows, the one that overlaps this one most.
  vertical(mark, step) {
    if (!this.hasRows) return this.marks[this.marks.indexOf(mark) + step];
    const rows = [...new Set(this.marks.map(({ row }) => row))];
    const row = rows[rows.indexOf(mark.row) + step];
    const gap = ({ x }) => Math.max(x[0], mark.x[0]) - Math.min(x[1], mark.x[1]);
    return leastOf(this.marks.filter((other) => other.row === row), gap);
  }

  beside() {
    return this.marks;
  }

  // Brings a mark into a zoomed chart's view.
  async reveal(mark) {
    if (!this.zoom || this.box(mark)) return;
    const [low, high] = this.#axis("x").range;
    await this.#showAround(this.#middle(mark), high - low);
  }

  async zoomIn(mark) {
    if (!this.canZoom) return;
    const [low, high] = this.#axis("x").range;
    const length = this.kind === "timeline" ? 1.2 * (mark.x[1] - mark.x[0]) : 0;
    await this.#showAround(this.#middle(mark), Math.min(length || Infinity, (high - low) / 2));
  }

  async zoomOut() {
    this.zoom = null;
    await this.draw();
    this.#rememberZoom();
  }

  // Follows a finger that moved sideways by so many pixels.
  pan(pixels) {
    if (!this.zoom) return;
    const { range, _length } = this.#axis("x");
    const span = range[1] - range[0];
    this.#showAround(range[0] + span / 2 - (span * pixels) / _length, span);
  }

  #middle({ x }) {
    const axis = this.#axis("x");
    return (axis.c2l(x[0]) + axis.c2l(x[1])) / 2;
  }

  #showAround(middle, span) {
    const [first, last] = this.wholeRange;
    if (span >= 0.999 * (last - first)) return this.zoomOut();
    if (span < 1e-9 * (last - first)) return;
    const low = Math.max(first, Math.min(middle - span / 2, last - span));
    return Plotly.relayout(this.plot, { "xaxis.range": [low, low + span] });
  }

  #rememberZoom() {
    const range = [...this.#axis("x").range];
    const isWhole = range.every((end, index) => end === this.wholeRange[index]);
    this.zoom = isWhole ? null : range;
    this.controls.classList.toggle("zoomed", !isWhole);
    this.plot.dispatchEvent(new Event("chartzoom"));
  }

  #addZoomButtons() {
    const scale = (factor) => () => {
      const [low, high] = this.#axis("x").range;
      this.#showAround((low + high) / 2, (high - low) * factor);
    };
    const button = (text, ariaLabel, onclick) =>
      element("button", { type: "button", title: ariaLabel, ariaLabel, onclick }, text);
    this.controls.append(
      button("+", "Zoom in", scale(1 / 2)),
      button("−", "Zoom out", scale(2)),
      button("Reset", "Reset zoom", () => this.zoomOut()),
    );
  }
}

// Returns the first item with the least finite score, if there is one.
function leastOf(items, score) {
  let [best, least] = [undefined, Infinity];
  for (const item of items) {
    const own = score(item);
    if (own < least) [best, least] = [item, own];
  }
  return best;
}
