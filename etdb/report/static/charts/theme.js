"use strict";

// Figures are written once, in the light colours of colours.py. This adapts them to the theme.

// Each colour of the palette, and what stands for it on dark paper.
const DARK_CHART_PALETTE = {
  "#0072b2": "#2f8fd0", // blue
  "#e69f00": "#e0a020", // orange
  "#009e73": "#1aa981", // green
  "#cc79a7": "#cc79a7", // purple
  "#56b4e9": "#84c8f0", // sky, which must stay apart from blue
  "#d55e00": "#ea6f24", // red
  "#f0e442": "#e3d955", // yellow
  "#8b929a": "#8b929a", // grey
};
const [CHART_INK, CHART_GRID, CHART_ZERO_LINE] = ["#1c2530", "#eceff2", "#b9c0c8"];

function colourLevels(colour) {
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
}

// Mixes a colour with twice as much of another, as `colours.pale` does with white.
function palerColour(colour, paper) {
  const papers = colourLevels(paper);
  const levels = colourLevels(colour).map((level, at) => Math.floor((level + 2 * papers[at]) / 3));
  return `#${levels.map((level) => level.toString(16).padStart(2, "0")).join("")}`;
}

// Returns a function from a colour as it was written to the colour in today's theme.
function chartColours() {
  const style = getComputedStyle(document.documentElement);
  const [paper, ink, rule] = ["--paper", "--ink", "--rule"].map((name) =>
    style.getPropertyValue(name).trim(),
  );
  const known = new Map([["white", paper], [CHART_INK, ink]]);
  if (isDark()) {
    known.set(CHART_GRID, "#262d35").set(CHART_ZERO_LINE, "#59636e");
    for (let [light, dark] of [...Object.entries(DARK_CHART_PALETTE), [CHART_INK, ink]]) {
      // The colour, its pale form, and the pale form of that.
      for (let mixes = 0; mixes < 3; mixes++) {
        known.set(light, dark);
        [light, dark] = [palerColour(light, "#ffffff"), palerColour(dark, mixes ? paper : rule)];
      }
    }
  }
  // Two more digits after a colour are its opacity.
  return (colour) => (known.get(colour.slice(0, 7)) ?? colour.slice(0, 7)) + colour.slice(7);
}

// Returns black or white, whichever has the greater contrast with a fill, by WCAG's formula.
function chartInkOn(fill) {
  const [red, green, blue] = colourLevels(fill).map((level) =>
    level <= 10 ? level / 255 / 12.92 : ((level / 255 + 0.055) / 1.055) ** 2.4,
  );
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? "#000000" : "#ffffff";
}

// Returns a copy of a figure in the theme's colours, which Plotly is free to change.
function themedFigure(figure) {
  const themed = chartColours();
  function copy(value, isColour) {
    if (Array.isArray(value)) return value.map((each) => copy(each, isColour));
    if (typeof value === "string" && isColour) return themed(value);
    if (value === null || typeof value !== "object") return value;
    const entries = Object.entries(value);
    return Object.fromEntries(entries.map(([key, own]) => [key, copy(own, /colors?$/.test(key))]));
  }
  const [data, layout] = copy([figure.data, figure.layout]);
  for (const trace of data.filter((t) => t.type === "icicle" || t.textposition === "inside")) {
    const fills = trace.marker?.colors ?? trace.marker?.color ?? themed("white");
    const color = Array.isArray(fills) ? fills.map(chartInkOn) : chartInkOn(fills);
    trace.textfont = { ...trace.textfont, color };
  }
  layout.paper_bgcolor = layout.plot_bgcolor = themed("white");
  layout.hoverlabel = { ...layout.hoverlabel, bordercolor: themed(CHART_ZERO_LINE) };
  return { data, layout };
}
