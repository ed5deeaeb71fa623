"use strict";

// The SVG. It holds only the boxes and edges near the view, so its cost does not grow with the model.
class GraphDrawing {
  static #TINY_SCALE = 0.3;
  static #MOST_ANIMATED = 250;

  #layers = { edges: svgElement("g", { "aria-hidden": true }), boxes: svgElement("g") };
  #scene = svgElement("g", { class: "scene" }, ...Object.values(this.#layers));
  #drawn = new Map(); // Elements, by box or edge.
  #region;
  #isTiny = false;
  #marks = {};

  constructor() {
    const arrow = svgElement(
      "marker",
      { id: "graph-arrow", viewBox: "-6 -4 7 8", markerWidth: 7, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" },
      svgElement("path", { d: "M-6-3.5L0.5 0L-6 3.5z" }),
    );
    const hatch = svgElement(
      "pattern",
      { id: "graph-unknown", width: 7, height: 7, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
      svgElement("rect", { width: 7, height: 7 }),
      svgElement("path", { d: "M3 0v7" }),
    );
    this.svg = svgElement("svg", { role: "none" }, svgElement("defs", {}, arrow, hatch), this.#scene);
  }

  // Forgets what is drawn. The next `look` draws this.
  replace(graph, arrangement, painter) {
    Object.assign(this, { graph, arrangement, painter });
    this.#clear();
  }

  #clear() {
    this.#drawn.clear();
    this.#region = undefined;
    for (const layer of Object.values(this.#layers)) layer.replaceChildren();
  }

  // Shows a rectangle of the arrangement at a scale.
  look({ left, top, right, bottom }, scale) {
    this.#scene.setAttribute("transform", `scale(${scale}) translate(${-left} ${-top})`);
    if (this.#isTiny !== scale < GraphDrawing.#TINY_SCALE) {
      this.#isTiny = !this.#isTiny;
      this.#clear();
    }
    const region = this.#region;
    if (region && left >= region.left && right <= region.right && top >= region.top && bottom <= region.bottom) return;
    const margin = (bottom - top) / 2;
    this.#region = { left: left - margin, right: right + margin, top: top - margin, bottom: bottom + margin };
    this.#fillRegion();
  }

  #fillRegion() {
    const { left, top, right, bottom } = this.#region;
    const keep = (item, isWanted, draw) => {
      if (isWanted && !this.#drawn.has(item)) this.#drawn.set(item, draw());
      if (isWanted) return;
      this.#drawn.get(item)?.remove();
      this.#drawn.delete(item);
    };
    for (const box of this.arrangement.boxes.values()) {
      const isNear = box.x < right && box.x + box.width > left && box.y < bottom && box.y + box.height > top;
      keep(box, isNear || box.node === this.#marks.selected, () => this.#addBox(box));
    }
    for (const edge of this.arrangement.edges) {
      keep(edge, edge.top < bottom && edge.bottom > top, () => this.#addEdge(edge));
    }
  }

  #addBox(box) {
    const drawn = this.painter.draw(box, this.#isTiny);
    this.#markBox(box, drawn);
    this.#layers.boxes.append(drawn);
    return drawn;
  }

  #addEdge(edge) {
    const types = edge.values.slice(0, 8).map((value) => `${value.node.name}: ${value.type ?? "unknown type"}`);
    const drawn = svgElement(
      "path",
      { class: edge.isElided ? "edge elided" : "edge", d: smoothPath(edge.points), "marker-end": edge.hasArrow ? "url(#graph-arrow)" : undefined },
      svgElement("title", {}, types.join("\n")),
    );
    this.#markEdge(edge, drawn);
    this.#layers.edges.append(drawn);
    return drawn;
  }

  // Outlines the selected node with its edges, and fades the nodes that are not among `matches`.
  mark(selected, matches) {
    const { inputs, outputs } = selected ? this.graph.boundary(selected) : {};
    this.#marks = { selected, matches, inputs: new Set(inputs), outputs: new Set(outputs) };
    if (this.#region) this.#fillRegion();
    for (const [item, drawn] of this.#drawn) {
      if (item.node) this.#markBox(item, drawn);
      else this.#markEdge(item, drawn);
    }
  }

  #markBox({ node }, drawn) {
    const { selected, matches } = this.#marks;
    drawn.setAttribute("aria-selected", node === selected);
    drawn.classList.toggle("faded", Boolean(matches) && !matches.has(node));
  }

  #markEdge({ group, to, values }, drawn) {
    const { selected, inputs, outputs } = this.#marks;
    const holdsSelected = (node) => this.graph.contains(node, selected);
    const leadsIn = () => values.some((value) => inputs.has(value)) && (to ? holdsSelected(to) : !holdsSelected(group));
    const leadsOut = () => values.some((value) => outputs.has(value)) && !this.graph.contains(selected, group);
    drawn.classList.toggle("lit", Boolean(selected) && (leadsIn() || leadsOut()));
  }

  // Slides boxes from where they were in an earlier arrangement, which lay `shift` away.
  slideFrom(earlier, shift) {
    if (this.#drawn.size > GraphDrawing.#MOST_ANIMATED || matchMedia("(prefers-reduced-motion)").matches) return;
    const timing = { duration: 180, easing: "ease-out" };
    const fadeIn = { opacity: [0, 1] };
    this.#layers.edges.animate(fadeIn, { ...timing, easing: "ease-in" });
    for (const [box, drawn] of this.#drawn) {
      if (!box.node) continue;
      const before = earlier.boxes.get(box.node);
      if (before?.isOpen === box.isOpen) {
        const places = [[before.x + shift.x, before.y + shift.y], [box.x, box.y]];
        drawn.animate({ transform: places.map(([x, y]) => `translate(${x}px, ${y}px)`) }, timing);
      } else {
        drawn.animate(fadeIn, timing);
      }
    }
  }
}
