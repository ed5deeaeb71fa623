"use strict";

// Draws a legend's entries, each with the shape that its marks have in the chart.

// Paths in a box from -8 to 8, by the names of `colours.Mark`.
const LEGEND_SHAPES = {
  square: "M-5-5H5V5H-5Z",
  circle: "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0Z",
  diamond: "M0-6.5L6.5 0L0 6.5L-6.5 0Z",
  star: "M0-7L1.7-2.2H6.8L2.7 .9L4.2 5.8L0 2.9L-4.2 5.8L-2.7 .9L-6.8-2.2H-1.7Z",
  "triangle-up": "M0-5.5L6 5H-6Z",
  "triangle-down": "M0 5.5L6-5H-6Z",
  "x-thin": "M-4-4L4 4M4-4L-4 4",
  line: "M-8 0H8",
  dot: "M-8 0h2m2.7 0h2m2.7 0h2m2.7 0h2",
  dash: "M-8 0h6.5m3 0H8",
};

function legendEntry([label, mark], themed) {
  const [colour, shape] = Array.isArray(mark) ? mark : [mark, "square"];
  const outline = LEGEND_SHAPES[shape.replace(/-open$/, "")] ?? LEGEND_SHAPES.square;
  const isFilled = outline.endsWith("Z") && !shape.endsWith("-open");
  const [swatch, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  path.setAttribute("d", outline);
  path.setAttribute("fill", isFilled ? themed(colour) : "none");
  path.setAttribute("stroke", isFilled ? "none" : themed(colour));
  swatch.setAttribute("viewBox", "-8 -8 16 16");
  swatch.setAttribute("aria-hidden", "true");
  swatch.append(path);
  return element("span", {}, swatch, label);
}
