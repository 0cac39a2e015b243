// What part of the graph is in sight. d3-zoom handles the wheel, dragging and pinching.

const pane = element("graph");
const svg = pane.querySelector("svg");
const size = svg.viewBox.baseVal;
const zoom = d3.zoom();
const camera = d3.select(pane);
let subjects = []; // the boxes to keep in sight, the most important first
let chosenScale = null; // the reader's own, which stepping keeps

const unit = () => parseFloat(getComputedStyle(document.documentElement).fontSize) / 14;
const scaleFor = (area) => Math.min(pane.clientWidth / area.width, pane.clientHeight / area.height);
const wholeScale = () => Math.min(scaleFor(size), 1.25 * unit());
const currentScale = () => d3.zoomTransform(pane).k;

function bounds(ids) {
  const origin = svg.querySelector(".graph").transform.baseVal.consolidate().matrix;
  const parts = ids.map((id) => element(id).getBBox());
  const margin = 12;
  const x = Math.min(...parts.map((part) => part.x)) - margin;
  const y = Math.min(...parts.map((part) => part.y)) - margin;
  const width = Math.max(...parts.map((part) => part.x + part.width)) + margin - x;
  const height = Math.max(...parts.map((part) => part.y + part.height)) + margin - y;
  return { x: x + origin.e, y: y + origin.f, width, height };
}

// The whole graph if its text stays legible, or else the boxes that take part, or else the first of them.
function naturalScale() {
  const [legible, comfortable] = [0.55 * unit(), 0.8 * unit()];
  if (wholeScale() >= legible) return wholeScale();
  const together = scaleFor(bounds(subjects));
  return Math.min(comfortable, together >= legible ? together : scaleFor(bounds(subjects.slice(0, 1))));
}

function follow(ids = subjects) {
  subjects = ids;
  const scale = chosenScale ?? naturalScale();
  const area = bounds(scaleFor(bounds(ids)) >= scale ? ids : ids.slice(0, 1));
  zoom.scaleExtent([Math.min(wholeScale(), 0.3 * unit()), 4 * unit()]);
  zoom.scaleTo(camera, scale);
  zoom.translateTo(camera, area.x + area.width / 2, area.y + area.height / 2);
}

function zoomTo(scale) {
  chosenScale = scale;
  follow();
}

// About the box being followed if it is in sight, so that it stays there.
function zoomBy(factor) {
  const area = bounds(subjects.slice(0, 1));
  const [x, y] = d3.zoomTransform(pane).apply([area.x + area.width / 2, area.y + area.height / 2]);
  const inSight = x >= 0 && x <= pane.clientWidth && y >= 0 && y <= pane.clientHeight;
  zoom.scaleBy(camera, factor, inSight ? [x, y] : undefined);
  chosenScale = currentScale();
  if (inSight) follow();
}

const zoomIn = () => zoomBy(1.3);
const zoomOut = () => zoomBy(1 / 1.3);
const resetZoom = () => zoomTo(null);
const toggleWhole = () => zoomTo(chosenScale === wholeScale() ? null : wholeScale());

let shownScale;
zoom.translateExtent([[0, 0], [size.width, size.height]]).clickDistance(5);
zoom.on("zoom", ({ transform: { x, y, k }, sourceEvent }) => {
  if (sourceEvent && k !== shownScale) chosenScale = k;
  shownScale = k;
  pane.classList.toggle("handled", Boolean(sourceEvent));
  svg.style.transform = `translate(${x}px, ${y}px) scale(${k})`;
  svg.classList.toggle("distant", k < 0.35 * unit());
  element("whole").setAttribute("aria-pressed", chosenScale === wholeScale());
});
camera.call(zoom).on("dblclick.zoom", null); // a click opens a box
pane.addEventListener("wheel", (event) => event.preventDefault()); // at a limit, too, the page stays put

element("closer").onclick = zoomIn;
element("farther").onclick = zoomOut;
element("whole").onclick = toggleWhole;
element("reset").onclick = resetZoom;
svg.setAttribute("width", size.width);
svg.setAttribute("height", size.height);
