"use strict";

// Fills each chart's holder: the menu of views, the legend, the plot and its notes.

// Draws a figure at the plot's width. None of Plotly's buttons show: some link to its service.
async function drawPlot(plot, { data, layout }) {
  plot.style.height = `${layout.height}px`;
  const options = {
    displayModeBar: false,
    doubleClick: false,
    showAxisDragHandles: false,
    showTips: false,
  };
  await Plotly.newPlot(plot, data, { ...layout, width: plot.clientWidth }, options);
  plot.firstElementChild.ariaHidden = "true";
}

fillEach("chart", async (holder, { choice, title, views }) => {
  const legend = element("div", { className: "legend" });
  const heading = element("div", { className: "chart-heading" });
  // In an application, a screen reader passes the arrow keys on.
  const plot = element("div", { className: "plot", role: "application", tabIndex: 0 });
  const notes = element("div", { className: "figure-notes" });
  const cursor = new ChartCursor(plot);
  const subject = title || holder.closest("section").querySelector("h2").textContent;
  let view, chart, drawnWidth;

  async function draw() {
    const themed = chartColours();
    legend.replaceChildren(...view.legend.map((entry) => legendEntry(entry, themed)));
    drawnWidth = plot.clientWidth;
    await chart.draw();
    cursor.redraw();
  }

  function show(chosen) {
    view = chosen;
    chart = new (view.data[0]?.type === "icicle" ? IcicleChart : AxesChart)(plot, view);
    cursor.follow(chart);
    const name = views.length > 1 ? `${subject}, ${view.name}` : subject;
    plot.ariaLabel = [name, view.description].filter(Boolean).join(". ");
    plot.ariaRoleDescription = chart.kind;
    heading.replaceChildren(legend, chart.controls);
    notes.replaceChildren(...view.notes.map((note) => element("p", {}, ...withCode(note))));
    const detail = { where: view.where };
    holder.dispatchEvent(new CustomEvent("viewchange", { bubbles: true, detail }));
    return draw();
  }

  await plotly();
  if (views.length > 1) {
    const select = element("select", {}, ...views.map(({ name }) => element("option", {}, name)));
    select.onchange = () => show(views[select.selectedIndex]);
    holder.append(element("label", {}, `${choice} `, select));
  }
  const stage = element("div", { className: "chart-stage" }, plot, cursor.ring, cursor.tip);
  holder.append(heading, stage, cursor.status, notes);
  await show(views[0]);

  document.addEventListener("themechange", draw);
  const redrawIfResized = () => plot.clientWidth && plot.clientWidth !== drawnWidth && draw();
  new ResizeObserver(() => requestAnimationFrame(redrawIfResized)).observe(plot);
});
