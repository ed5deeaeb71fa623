"use strict";

// Figures are written once, in the light colours of colours.py. This adapts them to the theme.

// Green, orange, purple and yellow are as clear on dark paper as they are.
const DARK_CHART_COLOURS = {
  "#0072b2": "#2f8fd0", // blue
  "#56b4e9": "#9bd5f7", // sky, which must stay apart from blue
  "#d55e00": "#ea6f24", // red
  "#eceff2": "#262d35", // grid lines
  "#b9c0c8": "#59636e", // the line at zero
};
const LIGHT_CHART_INK = "#1c2530";

function colourLevels(colour) {
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
}

function colourFromLevels(levels) {
  return `#${levels.map((level) => Math.round(level).toString(16).padStart(2, "0")).join("")}`;
}

// Returns a function from a colour as it was written to the colour in today's theme.
function chartColours() {
  const style = getComputedStyle(document.documentElement);
  const [paper, ink] = ["--paper", "--ink"].map((name) => style.getPropertyValue(name).trim());
  const known = new Map([["white", paper], [LIGHT_CHART_INK, ink]]);
  if (isDark()) Object.entries(DARK_CHART_COLOURS).forEach((pair) => known.set(...pair));

  function darkened(colour) {
    if (colour.length === 9) return themed(colour.slice(0, 7)) + colour.slice(7);
    const levels = colourLevels(colour);
    if (Math.min(...levels) < 170 || colour === "#ffffff") return colour;
    // It is `pale` of some colour. Undo the mix with white, and mix with the paper instead.
    const isSource = (other) =>
      colourLevels(other).every((level, at) => Math.floor((level + 510) / 3) === levels[at]);
    const roughly = colourFromLevels(levels.map((level) => 3 * level - 510));
    const full = colourLevels(themed([...known.keys()].find(isSource) ?? roughly));
    return colourFromLevels(colourLevels(paper).map((level, at) => 0.55 * level + 0.45 * full[at]));
  }

  function themed(colour) {
    if (!known.has(colour)) {
      const isHex = /^#([0-9a-f]{2}){3,4}$/i.test(colour);
      known.set(colour, isDark() && isHex ? darkened(colour) : colour);
    }
    return known.get(colour);
  }
  return themed;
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
  layout.hoverlabel = { ...layout.hoverlabel, bordercolor: themed("#b9c0c8") };
  return { data, layout };
}
