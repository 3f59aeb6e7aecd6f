// Pan and zoom by mouse, touch and keyboard. The `point` callback gets the hovered point, or null.

const ZOOM_STEP = 1.6;
const KEY_STEP = 60; // CSS pixels
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const TAP_DISTANCE = 4; // a pointer that moves less has not been dragged
const SCROLL_PAUSE = 400; // ms after a page scroll, during which the wheel keeps scrolling

/** One pointer drags the map and two pinch it. A pointer that hovers or taps points at a pixel. */
function bindPointers(viewer, point) {
  const canvas = viewer.canvas;
  const pressed = new Map();
  let travelled = 0;

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    if (!pressed.size) travelled = 0;
    pressed.set(event.pointerId, pointIn(canvas, event));
  });

  canvas.addEventListener("pointermove", (event) => {
    const now = pointIn(canvas, event);
    if (!pressed.has(event.pointerId)) return point(now);
    const before = pinchOf(pressed);
    pressed.set(event.pointerId, now);
    const after = pinchOf(pressed);
    travelled += Math.hypot(after.x - before.x, after.y - before.y);
    if (travelled < TAP_DISTANCE && pressed.size === 1) return;
    canvas.classList.add("dragged");
    point(null);
    viewer.panBy(after.x - before.x, after.y - before.y);
    if (before.spread) viewer.zoomAt(after, after.spread / before.spread);
  });

  function release(event) {
    pressed.delete(event.pointerId);
    canvas.classList.remove("dragged");
    const isTap = event.type === "pointerup" && travelled < TAP_DISTANCE;
    if (isTap) point(pointIn(canvas, event));
  }
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointercancel", release);

  canvas.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse") point(null);
  });
  canvas.addEventListener("dblclick", (event) => {
    viewer.zoomAt(pointIn(canvas, event), ZOOM_STEP ** 2);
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

/** Arrows pan, + and - zoom, and 0 shows everything. The middle of the view is then hovered at. */
function bindKeys(viewer, point) {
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
    point(viewer.middle);
  });
}
