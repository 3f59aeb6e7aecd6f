// Pan and zoom by mouse, touch and keyboard. The `point` callback gets the hovered point, or null.

const ZOOM_STEP = 1.6;
const KEY_STEP = 60; // CSS pixels
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const TAP_DISTANCE = 4; // a pointer that moves less has not been dragged
const SCROLL_PAUSE = 400; // ms after a page scroll, during which the wheel keeps scrolling

/**
 * Two pointers pinch the map, and one drags it if `drags` accepts the event that pressed it. A
 * pointer that hovers or taps points at a pixel.
 */
function bindPointers(viewer, point, drags) {
  const canvas = viewer.canvas;
  const pressed = new Map();
  let travelled = 0;
  let isDragging = false;

  canvas.addEventListener("pointerdown", (event) => {
    isDragging = drags(event);
    if (event.button !== 0 && !isDragging) return;
    viewer.marker = null;
    canvas.setPointerCapture(event.pointerId);
    if (!pressed.size) travelled = 0;
    pressed.set(event.pointerId, pointIn(canvas, event));
  });

  canvas.addEventListener("pointermove", (event) => {
    const now = pointIn(canvas, event);
    viewer.marker = null;
    if (!pressed.has(event.pointerId)) return point(now);
    const before = pinchOf(pressed);
    pressed.set(event.pointerId, now);
    const after = pinchOf(pressed);
    travelled += Math.hypot(after.x - before.x, after.y - before.y);
    if (pressed.size === 1 && (!isDragging || travelled < TAP_DISTANCE)) return;
    canvas.classList.add("dragged");
    point(null);
    viewer.panBy(after.x - before.x, after.y - before.y);
    if (before.spread) viewer.zoomAt(after, after.spread / before.spread);
  });

  function release(event) {
    pressed.delete(event.pointerId);
    canvas.classList.remove("dragged");
    const isTap = event.type === "pointerup" && travelled < TAP_DISTANCE;
    if (!isTap) return;
    if (event.pointerType === "touch") viewer.marker = pointIn(canvas, event);
    point(pointIn(canvas, event));
  }
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointercancel", release);

  canvas.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse") point(null);
  });
  canvas.addEventListener("dblclick", (event) => {
    if (drags(event)) viewer.zoomAt(pointIn(canvas, event), ZOOM_STEP ** 2);
  });
}

/** Returns the middle of the pressed pointers, and how far apart the first and the last are. */
function pinchOf(pressed) {
  const first = [...pressed.values()].at(0);
  const last = [...pressed.values()].at(-1);
  const spread = Math.hypot(last.x - first.x, last.y - first.y);
  return { x: (first.x + last.x) / 2, y: (first.y + last.y) / 2, spread };
}

/** The wheel zooms, unless the user is scrolling past the map or it can get no smaller. */
function bindWheel(viewer, point) {
  let scrolledAt = -Infinity;
  addEventListener("wheel", (event) => {
    if (!event.defaultPrevented) scrolledAt = event.timeStamp;
  });

  function zoom(event) {
    const isScrolling = event.timeStamp - scrolledAt < SCROLL_PAUSE;
    const isPinch = event.ctrlKey; // as a touchpad reports it
    if (!isPinch && (isScrolling || (viewer.isFitted && event.deltaY >= 0))) return;
    event.preventDefault();
    const pixels =
      event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 40 * event.deltaY;
    const notches = clamp(pixels / (isPinch ? 30 : 120), -2, 2);
    viewer.zoomAt(pointIn(viewer.canvas, event), ZOOM_STEP ** -notches);
    point(pointIn(viewer.canvas, event));
  }
  viewer.canvas.addEventListener("wheel", zoom, { passive: false });
}

/** Arrows pan, + and - zoom, and 0 shows everything. A marker shows the point that is read. */
function bindKeys(viewer, point) {
  viewer.canvas.addEventListener("blur", () => {
    viewer.marker = null;
    point(null);
  });
  viewer.canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) {
      const step = event.shiftKey ? viewer.scale : KEY_STEP;
      viewer.panBy(...ARROWS[event.key].map((direction) => direction * step));
    } else if (event.key === "+" || event.key === "=") {
      viewer.zoomAt(viewer.middle, ZOOM_STEP);
    } else if (event.key === "-") {
      viewer.zoomAt(viewer.middle, 1 / ZOOM_STEP);
    } else if (event.key === "0") {
      viewer.fit();
    } else {
      return;
    }
    event.preventDefault();
    viewer.marker = viewer.middle;
    point(viewer.marker);
  });
}
