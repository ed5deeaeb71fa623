"use strict";

// List the buttons explicitly, because some of Plotly's defaults link to its online service.
function plotOptions(layout) {
  const canZoom = Boolean(layout.xaxis) && !layout.xaxis.fixedrange;
  return {
    responsive: true,
    displaylogo: false,
    displayModeBar: canZoom ? "hover" : false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
    showTips: false,
  };
}

function legendEntry([label, colour]) {
  const swatch = element("i");
  swatch.style.background = [colour].flat()[0];
  return element("span", {}, swatch, label);
}

fillEach("chart", async (holder, { choice, views }) => {
  await plotly();
  const legend = element("div", { className: "legend" });
  const plot = element("div", { className: "plot" });
  const notes = element("div", { className: "figure-notes" });

  function show(view) {
    legend.replaceChildren(...view.legend.map(legendEntry));
    notes.replaceChildren(...view.notes.map((note) => element("p", {}, note)));
    plot.style.height = `${view.layout.height}px`;
    // Plotly mutates its arguments, and ignores the window's width if the layout has a height.
    const { data, layout } = structuredClone(view);
    delete layout.height;
    Plotly.newPlot(plot, data, layout, plotOptions(layout));
  }

  if (views.length > 1) {
    const options = views.map((view) => element("option", {}, view.name));
    const select = element("select", {}, ...options);
    select.onchange = () => show(views[select.selectedIndex]);
    holder.append(element("label", {}, `${choice} `, select));
  }
  holder.append(legend, plot, notes);
  show(views[0]);
});
