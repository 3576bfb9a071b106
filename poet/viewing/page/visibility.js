// Defers work on what is far outside the viewport, so that the cost of a click does not grow with the run.
// A small run is drawn whole, so that it also prints whole. The margin is in pixels.
const PRELOAD_MARGIN = pairs.length <= 100 ? 20_000 : 300;
const visibilityCallbacks = new WeakMap();
const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      visibilityObserver.unobserve(target);
      visibilityCallbacks.get(target)();
    }
  },
  { rootMargin: `${PRELOAD_MARGIN}px` },
);

// Calls `callback` once, when `element` is near the viewport. It replaces any pending callback for that element.
function callWhenVisible(element, callback) {
  visibilityCallbacks.set(element, callback);
  visibilityObserver.observe(element);
}

// An SVG group that contains only those of its items that are near the visible part of a scrolling element.
class CulledGroup {
  // An item is {bounds: [left, top, right, bottom], createElement}.
  constructor(items) {
    Object.assign(this, { items, element: createSvg("g") });
  }

  attachItem(item) {
    item.element ??= item.createElement();
    if (!item.element.parentNode) this.element.append(item.element);
    return item.element;
  }

  // `pinnedItem` stays attached wherever it is, so that it can keep the focus.
  cullItems({ scrollLeft, scrollTop, clientWidth, clientHeight }, pinnedItem = null) {
    const [minX, minY] = [scrollLeft - PRELOAD_MARGIN, scrollTop - PRELOAD_MARGIN];
    const [maxX, maxY] = [scrollLeft + clientWidth + PRELOAD_MARGIN, scrollTop + clientHeight + PRELOAD_MARGIN];
    for (const item of this.items) {
      const { bounds } = item;
      if (item === pinnedItem || (bounds[0] <= maxX && bounds[1] <= maxY && bounds[2] >= minX && bounds[3] >= minY)) this.attachItem(item);
      else item.element?.remove();
    }
  }

  createCompleteCopy() {
    return createSvg("g", {}, this.items.map((item) => item.createElement()));
  }
}
