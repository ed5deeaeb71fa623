"use strict";

// A small picture of the whole graph, shown when some of it is out of view. Pressing it moves there.
class GraphMinimap {
  static #LARGEST = { width: 110, height: 190 };
  static #NARROWEST = 36;

  #canvas = element("canvas");
  #window = element("div");
  element = element("div", { className: "graph-minimap", ariaHidden: "true", hidden: true }, this.#canvas, this.#window);

  constructor(camera) {
    this.camera = camera;
    this.element.onpointerdown = (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.#moveTo(event);
    };
    this.element.onpointermove = (event) => {
      if (this.element.hasPointerCapture(event.pointerId)) this.#moveTo(event);
    };
  }

  #moveTo({ clientX, clientY }) {
    const { camera } = this;
    const { left, top, width, height } = this.#canvas.getBoundingClientRect();
    const x = ((clientX - left) / width) * camera.content.width;
    const y = ((clientY - top) / height) * camera.content.height;
    camera.moveTo(x - camera.width / 2, y - camera.height / 2);
  }

  replace({ boxes, width, height }, colouring) {
    const largest = GraphMinimap.#LARGEST;
    const scale = Math.min(largest.width / width, largest.height / height);
    const size = [width, height].map((length) => Math.max(GraphMinimap.#NARROWEST, length * scale));
    [this.#canvas.width, this.#canvas.height] = size.map((length) => length * 2);
    this.#canvas.style.width = `${size[0]}px`;
    const pen = this.#canvas.getContext("2d");
    pen.scale(this.#canvas.width / width, this.#canvas.height / height);
    for (const box of boxes.values()) {
      const { tint = "#8b929a", strength = 15 } = box.isOpen ? {} : colouring.paint(box.node);
      pen.fillStyle = tint;
      pen.globalAlpha = box.isOpen ? 0.1 : 0.25 + strength / 80;
      pen.fillRect(box.x, box.y, box.width, box.height);
    }
  }

  look() {
    const { left, top, right, bottom } = this.camera.region;
    const { width, height } = this.camera.content;
    const hiddenParts = [top / height, 1 - right / width, 1 - bottom / height, left / width];
    this.element.hidden = hiddenParts.every((part) => part < 0.01);
    this.#window.style.inset = hiddenParts.map((part) => `${Math.max(0, part) * 100}%`).join(" ");
  }
}
