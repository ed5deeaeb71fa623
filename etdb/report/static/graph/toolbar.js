"use strict";

// The menus above the graph, and the buttons on it.
class GraphToolbar {
  constructor(view, methodNames) {
    this.view = view;
    this.method = this.#menu("Method", (place) => view.showMethod(place));
    this.phase = this.#menu("Phase", (place) => view.recolour({ timing: place }));
    this.measure = this.#menu("Colour by", (place) => view.recolour({ measure: Object.keys(GraphColouring.MEASURES)[place] }));
    this.#fill(this.method, methodNames, 0);

    const button = (text, onclick) => element("button", { onclick }, text);
    this.enlarge = button("Full window", () => view.setAlone(!view.isAlone));
    const actions = [button("Open all", () => view.openAll()), button("Reset", () => view.reset()), this.enlarge];
    const menus = [this.method, this.phase, this.measure].map((menu) => menu.parentElement);
    this.element = element("div", { className: "graph-toolbar" }, view.search.element, ...menus, element("div", { className: "actions" }, ...actions));

    const icon = (ariaLabel, d, onclick) =>
      element("button", { ariaLabel, title: ariaLabel, onclick }, svgElement("svg", { viewBox: "-8 -8 16 16", "aria-hidden": true }, svgElement("path", { d })));
    this.zoom = element(
      "div",
      { className: "graph-zoom" },
      icon("Zoom in", "M-5 0h10M0-5v10", () => view.camera.zoom(1.25)),
      icon("Zoom out", "M-5 0h10", () => view.camera.zoom(0.8)),
      icon("Fit the graph", "M-6-2v-4h4M2-6h4v4M6 2v4h-4M-2 6h-4v-4", () => view.camera.fit()),
    );
  }

  #menu(label, choose) {
    const menu = element("select", { ariaLabel: label, onchange: () => choose(menu.selectedIndex) });
    element("label", {}, label, menu);
    return menu;
  }

  // A menu with nothing to choose is hidden.
  #fill(menu, names, chosen) {
    menu.replaceChildren(...names.map((name) => element("option", {}, name)));
    menu.selectedIndex = chosen;
    menu.parentElement.hidden = names.length < 2;
  }

  update(methodPlace) {
    const { graph, colouring } = this.view;
    const measures = Object.entries(GraphColouring.MEASURES);
    const names = measures.map(([key, name]) => (graph.measures[key]?.missing ? `${name} (no data)` : name));
    this.method.selectedIndex = methodPlace;
    this.#fill(this.phase, graph.timings.map(({ phase, label }) => phase ?? label), colouring.timing);
    this.#fill(this.measure, names, measures.findIndex(([key]) => key === colouring.measure));
  }
}
