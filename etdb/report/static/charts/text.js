"use strict";

// Measures, shortens and unescapes the text of charts.

const CHART_FONT_SIZE = 12;
// What `charts.text` in Python escapes, since Plotly would read it as markup.
const PLOTLY_ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", $: "&#36;" };
const PLOTLY_CHARACTERS = new Map(Object.entries(PLOTLY_ENTITIES).map((pair) => pair.reverse()));
const chartTextRuler = element("canvas").getContext("2d");

function toPlotlyText(lines) {
  const escaped = (line) => line.replace(/[&<>%$]/g, (found) => PLOTLY_ENTITIES[found]);
  return lines.map(escaped).join("<br>");
}

// Returns the lines of one of Plotly's texts, as plain text.
function fromPlotlyText(text) {
  const unescaped = (line) => line.replace(/&[#\w]+;/g, (e) => PLOTLY_CHARACTERS.get(e) ?? e);
  return String(text).replace(/<\/?b>/g, "").split("<br>").map(unescaped);
}

function chartTextWidth(text) {
  chartTextRuler.font = `${CHART_FONT_SIZE}px system-ui, sans-serif`;
  return chartTextRuler.measureText(text).width;
}

// Drops letters from the middle of a name until it fits. Returns "" if too few would be left.
function shortenedToFit(name, room) {
  if (chartTextWidth(name) <= room) return name;
  const letters = [...name];
  for (let kept = letters.length - 1; kept >= 6; kept--) {
    const head = Math.floor(kept / 2);
    const short = [...letters.slice(0, head), "…", ...letters.slice(head - kept)].join("");
    if (chartTextWidth(short) <= room) return short;
  }
  return "";
}

// Breaks a text into lines after spaces, dots and underscores. A long word still overflows.
function wrappedToFit(text, room) {
  const lines = [];
  for (const word of text.match(/[^ ._]*[ ._]+|[^ ._]+/g) ?? []) {
    if (lines.length && chartTextWidth(lines.at(-1) + word) <= room) lines.push(lines.pop() + word);
    else lines.push(word);
  }
  return lines;
}
