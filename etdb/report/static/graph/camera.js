"use strict";

// Which part of the graph is in view: `left` and `top` are in the graph's units.
class GraphCamera {
  static READABLE = 0.72; // The least scale at which labels read well.
  static #MARGIN = 20;

  left = 0;
  top = 0;
  scale = 1;
  content = { width: 1, height: 1 };

  constructor(viewport, onMove) {
    this.viewport = viewport;
    this.onMove = onMove;
  }

  get width() {
    return this.viewport.clientWidth / this.scale;
  }

  get height() {
    return this.viewport.clientHeight / this.scale;
  }

  get region() {
    return { left: this.left, top: this.top, right: this.left + this.width, bottom: this.top + this.height };
  }

  // The scales at which something would just fit across the view, and down it.
  fitting({ width, height }) {
    const room = (length) => Math.max(1, length - 2 * GraphCamera.#MARGIN);
    return { across: room(this.viewport.clientWidth) / width, down: room(this.viewport.clientHeight) / height };
  }

  // Some of the graph always stays in view.
  moveTo(left, top) {
    const within = (start, seen, length) => Math.max(-seen * 0.8, Math.min(start, length - seen * 0.2));
    this.left = within(left, this.width, this.content.width);
    this.top = within(top, this.height, this.content.height);
    this.onMove();
  }

  // In pixels of the screen.
  pan(x, y) {
    this.moveTo(this.left + x / this.scale, this.top + y / this.scale);
  }

  // Whether there is more of the graph in this direction.
  hasMore(x, y) {
    const { left, top, right, bottom } = this.region;
    if (Math.abs(x) > Math.abs(y)) return x < 0 ? left > 0 : right < this.content.width;
    return y < 0 ? top > 0 : bottom < this.content.height;
  }

  // Keeps a point of the viewport still: by default, its middle.
  zoom(factor, x = this.viewport.clientWidth / 2, y = this.viewport.clientHeight / 2) {
    const { across, down } = this.fitting(this.content);
    const before = this.scale;
    this.scale = Math.max(Math.min(across, down, 0.25, before), Math.min(before * factor, 3));
    this.moveTo(this.left + x / before - x / this.scale, this.top + y / before - y / this.scale);
  }

  // Shows all of the graph, or its top if that would take a scale below `least`.
  fit(least = 0, middle = this.content.width / 2) {
    const { across, down } = this.fitting(this.content);
    this.scale = Math.max(least, Math.min(across, down, 1.1));
    const centre = this.scale <= across ? this.content.width / 2 : middle;
    const top = Math.min((this.content.height - this.height) / 2, -GraphCamera.#MARGIN / 2 / this.scale);
    this.moveTo(centre - this.width / 2, top);
  }

  // Zooms out until a box fits across the view, but no further than can be read.
  makeRoomFor(box) {
    this.scale = Math.min(this.scale, Math.max(this.fitting(box).across, GraphCamera.READABLE));
  }

  // Moves as little as will show a box. Of one that is too large, it shows the top.
  bringIntoView({ x, y, width, height }) {
    const margin = GraphCamera.#MARGIN / this.scale;
    const nearest = (start, seen, from, length) => Math.min(from - margin, Math.max(start, from + length + margin - seen));
    const left = width + 2 * margin > this.width ? x + (width - this.width) / 2 : nearest(this.left, this.width, x, width);
    this.moveTo(left, nearest(this.top, this.height, y, height));
  }

  // Puts a box in the middle, at a scale that can be read.
  centreOn(box) {
    this.scale = Math.max(this.scale, 0.9);
    const centred = (from, length, seen, whole) => {
      const margin = GraphCamera.#MARGIN / this.scale;
      if (whole <= seen) return (whole - seen) / 2;
      return Math.max(-margin, Math.min(from + (length - seen) / 2, whole - seen + margin));
    };
    this.left = centred(box.x, box.width, this.width, this.content.width);
    this.top = centred(box.y, box.height, this.height, this.content.height);
    this.bringIntoView(box);
  }
}
