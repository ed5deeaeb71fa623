"use strict";

// Lets a keyboard or a finger pick one of a chart's marks, then rings it and shows its amounts.
// Plotly answers only the mouse. `chart` is an AxesChart or an IcicleChart.
class ChartCursor {
  constructor(plot) {
    this.plot = plot;
    this.ring = element("div", { className: "chart-ring", hidden: true });
    this.tip = element("div", { className: "chart-tip", hidden: true, ariaHidden: "true" });
    this.status = element("div", { className: "chart-status", role: "status" });
    plot.addEventListener("keydown", (event) => this.#onKey(event));
    plot.addEventListener("focus", () => plot.matches(":focus-visible") && this.#onArrival());
    plot.addEventListener("blur", () => this.hide());
    plot.addEventListener("chartzoom", () => this.redraw());
    plot.addEventListener("pointermove", (event) => event.pointerType === "mouse" && this.hide());
    this.#listenToTouch();
  }

  follow(chart) {
    this.hide();
    this.chart = chart;
    this.mark = undefined;
  }

  hide() {
    this.ring.hidden = this.tip.hidden = true;
  }

  // Moves the ring and the tip to where the mark now is.
  redraw() {
    if (this.tip.hidden) return;
    const box = this.chart.box(this.mark);
    if (!box) return this.hide();
    const { left, right, top, bottom } = box;
    const isPoint = left === right && top === bottom;
    const pad = isPoint ? 8 : 1;
    const pixels = (sizes) => Object.entries(sizes).map(([name, size]) => `${name}:${size}px`);
    const [width, height] = [right - left + 2 * pad, bottom - top + 2 * pad];
    this.ring.style.cssText = pixels({ left: left - pad, top: top - pad, width, height }).join(";");
    this.ring.classList.toggle("round", isPoint);

    const { offsetWidth: tipWidth, offsetHeight: tipHeight } = this.tip;
    const [over, under] = [top - pad - 6 - tipHeight, bottom + pad + 6];
    const corner = this.plot.getBoundingClientRect();
    const fitsUnder = corner.top + under + tipHeight < innerHeight;
    // A wide box has its caption in the middle, as do the boxes around it.
    const start = width > 2 * tipWidth ? left : (left + right - tipWidth) / 2;
    this.tip.style.cssText = pixels({
      left: Math.max(0, Math.min(start, corner.width - tipWidth)),
      top: over >= 0 || !fitsUnder ? over : under,
    }).join(";");
  }

  #show(mark, help = "") {
    this.mark = mark;
    const [title, ...facts] = fromPlotlyText(mark.text);
    const lines = facts.map((fact) => element("div", {}, fact));
    this.tip.replaceChildren(element("strong", {}, title), ...lines, element("small", {}, help));
    const spoken = [title, ...facts, this.chart.place(mark), help];
    this.status.textContent = spoken.filter(Boolean).join(". ");
    this.ring.hidden = this.tip.hidden = false;
    Plotly.Fx.unhover(this.plot);
    this.redraw();
  }

  #onArrival() {
    const mark = this.#current();
    if (mark) this.#show(mark, this.chart.keysHelp);
  }

  #current() {
    return this.mark && this.chart.box(this.mark) ? this.mark : this.chart.first();
  }

  async #onKey(event) {
    const { chart } = this;
    const mark = this.#current();
    if (!mark || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape" && !chart.isZoomed) return this.hide();
    const row = chart.beside(mark);
    const along = (step) => row[Math.max(0, Math.min(row.indexOf(mark) + step, row.length - 1))];
    const page = Math.ceil(row.length / 10);
    const act = {
      ArrowLeft: () => along(-1),
      ArrowRight: () => along(1),
      PageUp: () => along(-page),
      PageDown: () => along(page),
      Home: () => row[0],
      End: () => row.at(-1),
      ArrowUp: () => chart.vertical(mark, -1),
      ArrowDown: () => chart.vertical(mark, 1),
      Enter: () => chart.zoomIn(mark),
      Escape: () => chart.zoomOut(),
    }[event.key];
    if (!act) return;
    event.preventDefault();
    this.mark = mark;
    const next = (await act()) ?? this.#current();
    await chart.reveal(next);
    this.#show(next);
    this.ring.scrollIntoView({ block: "nearest" });
  }

  #listenToTouch() {
    const { plot } = this;
    // Plotly would take a swipe for a drag, and the page would not scroll. So it sees no touch,
    // nor the mouse events that a browser makes of a tap.
    const hideFromPlotly = (event) => event.stopPropagation();
    plot.addEventListener("touchstart", hideFromPlotly, { capture: true, passive: true });
    plot.addEventListener("touchend", (event) => event.cancelable && event.preventDefault());

    let touch;
    plot.addEventListener("pointerdown", ({ pointerType, isPrimary, clientX }) => {
      touch = pointerType === "touch" && isPrimary ? { x: clientX, isSwipe: false } : undefined;
    });
    plot.addEventListener("pointermove", ({ pointerType, clientX }) => {
      if (!touch || pointerType !== "touch") return;
      touch.isSwipe ||= Math.abs(clientX - touch.x) > 10;
      if (!touch.isSwipe) return;
      this.chart.pan?.(clientX - touch.x);
      touch.x = clientX;
    });
    // When the browser takes a swipe to scroll with, it sends `pointercancel` instead of this.
    plot.addEventListener("pointerup", (event) => {
      if (touch && !touch.isSwipe) this.#onTap(event);
      touch = undefined;
    });
    document.addEventListener("pointerup", ({ target }) => plot.contains(target) || this.hide(), true);
  }

  #onTap({ clientX, clientY }) {
    const corner = this.plot.getBoundingClientRect();
    const mark = this.chart.at(clientX - corner.left, clientY - corner.top);
    const secondTap = mark && this.chart.secondTap?.(mark);
    if (mark && (mark !== this.mark || this.tip.hidden)) return this.#show(mark, secondTap?.help);
    this.hide();
    // The shape under the finger must last until its `touchend` has been handled.
    if (secondTap) setTimeout(secondTap.act);
  }
}
