"use strict";

// The graph section: it holds what is selected, and keeps the drawing and the panels in step.
class GraphView {
  #states = new Map(); // Promises of {graph, folding, colouring}, by the method's place.
  #methodPlace;
  #matches;
  #toggledAt = -Infinity;
  selected;

  constructor(holder, methods) {
    this.methods = methods;
    this.drawing = new GraphDrawing();
    this.viewport = element(
      "div",
      {
        className: "graph-viewport",
        tabIndex: 0,
        role: "tree",
        onclick: (event) => this.#click(event),
        onkeydown: (event) => {
          if (pressGraphKey(this, event)) event.preventDefault();
        },
      },
      this.drawing.svg,
    );
    this.viewport.setAttribute("aria-describedby", "graph-help");
    this.camera = new GraphCamera(this.viewport, () => this.#look());
    this.search = new GraphSearch(this);
    this.details = new GraphDetails(this);
    this.tour = new GraphTour(this);
    this.minimap = new GraphMinimap(this.camera);
    this.toolbar = new GraphToolbar(this, methods.map(({ name }) => name));
    this.legend = element("div", { className: "graph-legend", role: "group", ariaLabel: "Legend" });
    this.warnings = element("ul", { className: "warnings" });
    this.notes = element("ul", { className: "notes" });

    const overlays = [this.tour.element, this.toolbar.zoom, this.minimap.element];
    const stage = element("div", { className: "graph-stage" }, this.viewport, ...overlays);
    // It must return nothing: a handler that returns false cancels the key.
    const onkeydown = (event) => {
      if (event.key === "Escape" && !event.defaultPrevented) this.setAlone(false);
    };
    this.frame = element("div", { className: "graph-frame", onkeydown }, this.toolbar.element, stage, this.legend, this.details.element);
    holder.append(this.warnings, element("div", { className: "graph-place" }, this.frame), this.#help(), this.notes);
    watchGraphGestures(this.viewport, this.camera, () => this.isAlone);
    this.#keepCentreOnResize();
  }

  #help() {
    const mouse = "Click to select, and again to open. Drag to move; Ctrl and the wheel zoom.";
    const keys = "Keys: arrows walk and open, Shift and arrows move, + − 0 zoom and fit, [ ] change instance, / finds.";
    const touch = "Tap to select, and again to open. Two fingers move and zoom.";
    return element("p", { id: "graph-help" }, matchMedia("(pointer: coarse)").matches ? touch : `${mouse} ${keys}`);
  }

  #keepCentreOnResize() {
    let width = this.viewport.clientWidth;
    new ResizeObserver(() => {
      if (this.arrangement) this.camera.pan((width - this.viewport.clientWidth) / 2, 0);
      width = this.viewport.clientWidth;
    }).observe(this.viewport);
  }

  async showMethod(place) {
    this.#methodPlace = place;
    if (!this.#states.has(place)) this.#states.set(place, this.#load(place));
    const state = await this.#states.get(place);
    if (this.#methodPlace !== place || this.graph === state.graph) return;
    Object.assign(this, state);
    this.viewport.ariaLabel = `Graph of ${this.graph.name}`;
    this.toolbar.update(place);
    this.#showRemarks();
    this.reset();
  }

  async #load(place) {
    const graph = await MethodGraph.unpack(this.methods[place].packed);
    const [folding, colouring] = [new GraphFolding(graph), new GraphColouring(graph)];
    colouring.measure = firstGraphMeasure(graph);
    return { graph, folding, colouring, painter: new GraphBoxPainter(graph, folding, colouring) };
  }

  #showRemarks() {
    const items = (texts) => [...new Set(texts)].map((text) => element("li", {}, text));
    const timing = this.graph.timings[this.colouring.timing];
    this.warnings.replaceChildren(...items([...this.graph.warnings, ...(timing?.warnings ?? [])]));
    this.notes.replaceChildren(...items(this.graph.notes));
  }

  // Goes back to the first view.
  reset() {
    this.selected = undefined;
    this.search.clear();
    this.folding.closeAll();
    const core = openFirstView(this.graph, this.folding, this.camera);
    this.#arrange();
    this.highlight(undefined);
    this.select(undefined);
    const [first] = this.arrangement.boxes.values();
    this.camera.fit(GraphCamera.READABLE, first && first.x + first.width / 2);
    if (core.parent) this.camera.bringIntoView(this.arrangement.boxes.get(core));
  }

  recolour(choice) {
    Object.assign(this.colouring, choice);
    this.#showRemarks();
    this.#paint();
    this.#look();
    this.select(this.selected);
  }

  #arrange() {
    this.arrangement = new GraphArrangement(this.graph, this.folding);
    this.camera.content = this.arrangement;
    this.#paint();
  }

  #paint() {
    const closed = [...this.arrangement.boxes.values()].filter(({ isOpen }) => !isOpen);
    this.colouring.scaleTo(closed.map(({ node }) => node));
    this.legend.replaceChildren(...this.colouring.legend());
    this.drawing.replace(this.graph, this.arrangement, this.painter);
    this.minimap.replace(this.arrangement, this.colouring);
  }

  #look() {
    this.drawing.look(this.camera.region, this.camera.scale);
    this.minimap.look();
  }

  // Opens or closes groups by calling `change`, while the top of `anchor` stays where it is.
  #refold(anchor, change, { showsAnchor = true } = {}) {
    const earlier = this.arrangement;
    change();
    this.#arrange();
    const [before, after] = [earlier, this.arrangement].map(({ boxes }) => boxes.get(anchor));
    // The instance buttons are at the right of a title bar, and must stay under the pointer.
    const side = showsAnchor ? 0.5 : 1;
    const shift = { x: after.x - before.x + (after.width - before.width) * side, y: after.y - before.y };
    this.camera.left += shift.x;
    this.camera.top += shift.y;
    this.select(this.arrangement.boxes.has(this.selected) ? this.selected : anchor);
    if (!showsAnchor) return this.#look();
    this.camera.makeRoomFor(after);
    this.camera.bringIntoView(after);
    this.drawing.slideFrom(earlier, shift);
  }

  toggle(node) {
    this.selected = node;
    this.#refold(node, () => (this.folding.isOpen(node) ? this.folding.close(node) : this.folding.open(node)));
  }

  openAll(node) {
    if (node) return this.#refold(node, () => this.folding.openAll(node));
    this.folding.openAll(this.graph.root);
    this.#arrange();
    if (this.selected) this.goTo(this.selected);
    else this.camera.fit(GraphCamera.READABLE);
  }

  // The innermost repeated block that a node is, or is in.
  repeatAround(node) {
    return node && [...this.graph.ancestors(node), node].findLast(({ kind }) => kind === "repeat");
  }

  setFolded(repeat, isFolded) {
    this.selected = repeat;
    this.#refold(repeat, () => this.folding.setFolded(repeat, isFolded));
  }

  // The selection moves to the same place in the new instance.
  chooseInstance(repeat, instance) {
    const { folding } = this;
    const before = folding.instance(repeat);
    if (this.graph.contains(before, this.selected)) this.selected = folding.counterpart(this.selected, before, instance);
    const change = () => {
      folding.choose(repeat, instance);
      if (!folding.isOpen(repeat)) folding.open(repeat);
    };
    this.#refold(repeat, change, { showsAnchor: !folding.isOpen(repeat) });
  }

  stepInstance(node, count) {
    const repeat = this.repeatAround(node);
    if (!repeat || !this.folding.isFolded(repeat)) return;
    const place = repeat.children.indexOf(this.folding.instance(repeat)) + count;
    this.chooseInstance(repeat, repeat.children.at(place % repeat.children.length));
  }

  select(node, { follow = false } = {}) {
    this.selected = node;
    this.drawing.mark(node, this.#matches);
    this.details.show(node ?? this.graph.root);
    if (node) this.viewport.setAttribute("aria-activedescendant", `graph-node-${node.id}`);
    else this.viewport.removeAttribute("aria-activedescendant");
    if (follow) this.camera.bringIntoView(this.arrangement.boxes.get(node));
  }

  // Fades all but these nodes, what is in them and the groups around them.
  highlight(nodes) {
    this.#matches = nodes && this.graph.withAncestors(nodes);
    const wholes = new Set(nodes);
    for (const node of nodes ? this.graph.nodes : []) {
      if (!wholes.has(node.parent)) continue;
      wholes.add(node);
      this.#matches.add(node);
    }
    this.tour.element.hidden = true;
    this.drawing.mark(this.selected, this.#matches);
  }

  // Opens the groups around a node, selects it and puts it in the middle.
  goTo(node) {
    if (!node.parent) return this.select(undefined);
    this.folding.reveal(node);
    this.#arrange();
    this.select(node);
    this.camera.centreOn(this.arrangement.boxes.get(node));
  }

  goToAll(nodes, title) {
    this.highlight(nodes.length > 1 ? nodes : undefined);
    if (nodes.length > 1) this.tour.start(nodes, title);
    else this.goTo(nodes[0] ?? this.graph.root);
  }

  // Goes to the place that a link names by its method, and its operator or module.
  async follow(link) {
    const { method, operator, module } = link.dataset;
    const place = this.methods.findIndex(({ name }) => name === method);
    await this.showMethod(place < 0 ? this.#methodPlace : place);
    const number = Number(link.closest("[id^='finding-']")?.id.replace("finding-", ""));
    const candidates = [
      this.graph.nodes.filter(({ findings }) => findings.includes(number)),
      operator ? this.graph.named(operator) : [],
      module ? this.graph.named(module) : [],
    ];
    const nodes = (!method || place >= 0) && candidates.find(({ length }) => length);
    this.goToAll(nodes || [], number ? "The finding" : (operator ?? module));
    if (!nodes) this.details.element.prepend(element("p", { role: "status" }, `${operator ?? module ?? method} is not drawn.`));
    this.frame.scrollIntoView({ block: "nearest" });
    this.viewport.focus({ preventScroll: true });
  }

  get isAlone() {
    return this.frame.classList.contains("alone");
  }

  // Lets the graph fill the window, or puts it back in the page.
  setAlone(isAlone) {
    this.frame.classList.toggle("alone", isAlone);
    this.toolbar.enlarge.textContent = isAlone ? "Back to the report" : "Full window";
  }

  #click({ target, detail, timeStamp }) {
    // The first click of a double click may have opened a group, and put another box under the pointer.
    const action = target.closest("[data-action]")?.dataset.action;
    const step = { previous: -1, next: 1 }[action];
    if (detail > 1 && timeStamp - this.#toggledAt < 500) return;
    const node = this.graph.nodes[target.closest("[data-id]")?.dataset.id];
    if (step) {
      this.stepInstance(node, step);
    } else if (node?.isGroup && (action === "toggle" || node === this.selected)) {
      this.#toggledAt = timeStamp;
      this.toggle(node);
    } else {
      this.select(node);
    }
  }
}

{
  let shown; // A promise of the view, once its section has been reached.
  const start = async (holder, { methods }) => {
    const view = new GraphView(holder, methods);
    await view.showMethod(0);
    return view;
  };
  fillEach("graph", (holder, content) => (shown = start(holder, content)));

  document.addEventListener("click", async ({ target }) => {
    const link = target.closest('a[href="#graph"]:is([data-module], [data-operator])');
    const holder = document.querySelector("#graph .graph");
    if (!link || !holder) return;
    await reach(holder);
    await (await shown).follow(link);
  });
}
