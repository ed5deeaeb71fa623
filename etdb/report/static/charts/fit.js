"use strict";

// Fits the labels of a chart with axes to the width that it has.

const NARROW_CHART = 640;
const BAR_NAME_HEIGHT = 16;
// What `charts.bar_layout` leaves for the x axis, and `labelled_bars` for the margins alone.
const [BAR_AXIS_HEIGHT, BAR_MARGINS] = [56, 16];

function fitChartLabels({ data, layout }, width) {
  const { xaxis = {}, yaxis = {} } = layout;
  // Slanted labels are hard to read. `hideCrowdedTicks` makes room for level ones.
  xaxis.tickangle ??= 0;
  // The margin then grows to hold a long name at either end, which Plotly would otherwise hide.
  if (xaxis.ticktext) xaxis.ticklabeloverflow = "allow";
  const namesWidth = Math.max(0, ...(yaxis.ticktext ?? []).map((name) => chartTextWidth(name)));
  const hasNamedBars = data.some((trace) => trace.orientation === "h") && yaxis.range;
  if (hasNamedBars && width < NARROW_CHART && namesWidth > width / 4) {
    putNamesAboveBars(layout, width);
  }
  const beside = yaxis.showticklabels === false ? 0 : Math.max(namesWidth, 60);
  wrapAxisTitle(xaxis, width - beside - 24);
  wrapAxisTitle(yaxis, layout.height - 40);
}

function wrapAxisTitle({ title }, room) {
  if (!title?.text) return;
  title.text = toPlotlyText(wrappedToFit(fromPlotlyText(title.text).join(" "), room));
  title.font = { size: CHART_FONT_SIZE };
}

// Beside the bars, long names would leave them no room.
function putNamesAboveBars(layout, width) {
  const { tickvals, ticktext, range } = layout.yaxis;
  const rows = Math.abs(range[1] - range[0]); // A heading has a row, but no tick.
  const row = (layout.height - (layout.xaxis?.visible === false ? BAR_MARGINS : BAR_AXIS_HEIGHT)) / rows;
  const bar = row * (1 - (layout.bargap ?? 0.2));
  const tallerRow = Math.max(row, bar + BAR_NAME_HEIGHT + 4);
  const lift = BAR_NAME_HEIGHT / 2 / tallerRow;
  layout.height += Math.round((tallerRow - row) * rows);
  layout.bargap = 1 - bar / tallerRow;
  Object.assign(layout.yaxis, { showticklabels: false, ticks: "", range: range.map((y) => y - lift) });
  const names = tickvals.map((y, index) => ({
    text: toPlotlyText([shortenedToFit(fromPlotlyText(ticktext[index]).join(" "), width - 24)]),
    x: 0,
    xref: "paper",
    xanchor: "left",
    y,
    yanchor: "bottom",
    yshift: bar / 2,
    borderpad: 0,
    showarrow: false,
  }));
  layout.annotations = [...(layout.annotations ?? []), ...names];
}

// Shows only every second tick label, or every third, and so on, until none touch.
function hideCrowdedTicks(plot) {
  for (const [axis, start, end, gap] of [["x", "left", "right", 10], ["y", "top", "bottom", -1]]) {
    const ticks = [...plot.querySelectorAll(`.${axis}tick`)]
      .map((tick) => ({ tick, box: tick.getBoundingClientRect() }))
      .filter(({ box }) => box.width)
      .sort((a, b) => a.box[start] - b.box[start]);
    const touch = (step) => ({ box }, index) =>
      index % step === 0 && ticks[index + step]?.box[start] < box[end] + gap;
    let step = 1;
    while (ticks.some(touch(step))) step++;
    ticks.forEach(({ tick }, index) => tick.classList.toggle("crowded", index % step > 0));
  }
}
