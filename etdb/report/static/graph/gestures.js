"use strict";

// Pans and zooms by mouse and touch. The page keeps the wheel until the graph has the focus, and
// again once the graph has no more to show. It keeps one finger's vertical swipes unless `isAlone()`.
function watchGraphGestures(viewport, camera, isAlone) {
  const SLACK = 5; // Pixels that a click may move.
  const pointers = new Map();
  let isDragging = false;

  const local = ({ clientX, clientY }) => {
    const { left, top } = viewport.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  };
  // The middle of one or two pointers, and the distance between them.
  const grip = () => {
    const [one, other = one] = pointers.values();
    return { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2, span: Math.hypot(one.x - other.x, one.y - other.y) };
  };

  viewport.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    if (event.isPrimary) {
      pointers.clear();
      isDragging = false;
    }
    pointers.set(event.pointerId, local(event));
  });
  viewport.addEventListener("pointermove", (event) => {
    if (!event.buttons) pointers.delete(event.pointerId);
    const [last, now] = [pointers.get(event.pointerId), local(event)];
    if (!last || (!isDragging && Math.hypot(now.x - last.x, now.y - last.y) < SLACK)) return;
    isDragging = true;
    viewport.setPointerCapture(event.pointerId);
    const before = grip();
    pointers.set(event.pointerId, now);
    const after = grip();
    camera.pan(before.x - after.x, before.y - after.y);
    if (before.span && after.span) camera.zoom(after.span / before.span, after.x, after.y);
  });
  for (const type of ["pointerup", "pointercancel"]) {
    viewport.addEventListener(type, (event) => pointers.delete(event.pointerId));
  }
  // The click that ends a drag chooses nothing.
  const swallowClick = (event) => {
    if (isDragging) event.stopImmediatePropagation();
    isDragging = false;
  };
  viewport.addEventListener("click", swallowClick, { capture: true });

  for (const type of ["touchstart", "touchmove"]) {
    const keepTwoFingers = (event) => event.touches.length > 1 && event.cancelable && event.preventDefault();
    viewport.addEventListener(type, keepTwoFingers, { passive: false });
  }

  const onWheel = (event) => {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 16;
    const [x, y] = [event.deltaX * pixels, event.deltaY * pixels];
    if (event.ctrlKey || event.metaKey) {
      const at = local(event);
      camera.zoom(Math.exp(-Math.max(-25, Math.min(y, 25)) / 100), at.x, at.y);
    } else if (isAlone() || (document.activeElement === viewport && camera.hasMore(x, y))) {
      camera.pan(x, y);
    } else {
      return;
    }
    event.preventDefault();
  };
  viewport.addEventListener("wheel", onWheel, { passive: false });
}
