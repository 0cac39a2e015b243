"use strict";

const element = (id) => document.getElementById(id);
const frames = JSON.parse(element("frames").textContent);
const pane = element("graph");
const svg = pane.querySelector("svg");
const boxes = [...svg.querySelectorAll(".node")];
const arrows = [...svg.querySelectorAll(".edge")];
const cell = (box, row) => element(`a_${box.id}_${row}`)?.querySelector("text");
const values = new Map(boxes.map((box) => [box, cell(box, "value")?.textContent]));
const size = svg.viewBox.baseVal;
const camera = { x: 0, y: 0, scale: 1 };
const largestText = boxes.some((box) => cell(box, "shape")) ? 100 : 130; // scalars leave room to spare
let position = 0;
let whole = false;

function show(wanted) {
  position = Math.max(0, Math.min(frames.length - 1, wanted));
  const frame = frames[position];
  const past = frames.slice(0, position + 1);
  const ahead = frames.slice(position + 1).filter((later) => later.phase === "forward");
  const waiting = new Set(ahead.flatMap((later) => [later.current, ...later.arrows]));
  const crossed = new Set(past.flatMap((earlier) => (earlier.phase === "backward" ? earlier.arrows : [])));
  const grads = Object.assign({}, ...past.map((earlier) => earlier.grads));

  for (const box of boxes) {
    box.classList.toggle("waiting", waiting.has(box.id));
    box.classList.toggle("current", box.id === frame.current);
    box.classList.toggle("involved", frame.others.includes(box.id));
    const value = cell(box, "value");
    if (value) value.textContent = waiting.has(box.id) ? "" : values.get(box);
    const grad = cell(box, "grad");
    if (grad) {
      const [text, final] = grads[box.id] ?? ["", false];
      grad.textContent = text;
      grad.setAttribute("class", final ? "final" : "partial");
    }
  }
  for (const arrow of arrows) {
    arrow.classList.toggle("waiting", waiting.has(arrow.id));
    arrow.classList.toggle("crossed", crossed.has(arrow.id));
    arrow.classList.toggle("lit", frame.arrows.includes(arrow.id));
  }
  document.body.className = frame.phase;
  element("title").textContent = frame.title;
  element("panel").innerHTML = frame.panel;
  element("slider").value = position;
  element("count").textContent = `${position + 1} / ${frames.length}`;
  element("back").disabled = position === 0;
  element("next").disabled = position === frames.length - 1;
  fitPanel();
  aim();
}

// Shrink the words a little rather than make a lecturer scroll.
function fitPanel() {
  const panel = element("panel");
  for (let percent = largestText; percent >= 70; percent -= 5) {
    panel.style.fontSize = `${percent}%`;
    if (panel.scrollHeight <= panel.clientHeight && panel.scrollWidth <= panel.clientWidth) break;
  }
  panel.scrollTop = 0;
}

// Show the whole graph if its text stays legible. Otherwise follow the boxes that take part.
function aim() {
  const [width, height] = [pane.clientWidth, pane.clientHeight];
  const unit = parseFloat(getComputedStyle(document.documentElement).fontSize) / 14;
  const fit = Math.min(width / size.width, height / size.height);
  const fits = fit >= 0.58 * unit;
  element("zoom").hidden = fits;
  const across = width / size.width >= 0.55 * unit ? width / size.width : Infinity;
  camera.scale = fits || whole ? Math.min(fit, 1.25 * unit) : Math.min(across, 0.8 * unit);

  const frame = frames[position];
  const centred = frame.current ?? frames[1].current;
  let area = bounds([centred, ...frame.others]);
  if (area.width * camera.scale > width || area.height * camera.scale > height) {
    const closer = Math.min(width / area.width, height / area.height);
    if (closer >= 0.55 * unit) camera.scale = closer;
    else area = bounds([centred]);
  }
  const offset = (room, extent, middle) => {
    const spare = room - extent * camera.scale;
    return spare >= 0 ? spare / 2 : Math.max(spare, Math.min(0, room / 2 - middle * camera.scale));
  };
  camera.x = offset(width, size.width, area.x + area.width / 2);
  camera.y = offset(height, size.height, area.y + area.height / 2);
  moveCamera();
}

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

function moveCamera() {
  svg.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.scale})`;
}

function toggleZoom() {
  whole = !whole;
  element("zoom").setAttribute("aria-pressed", whole);
  aim();
}

element("back").onclick = () => show(position - 1);
element("next").onclick = () => show(position + 1);
element("slider").oninput = (event) => show(Number(event.target.value));
element("zoom").onclick = toggleZoom;
window.onresize = () => show(position);

document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === " " && event.target instanceof HTMLButtonElement) return; // that is a click
  const [next, back] = [position + 1, position - 1];
  // A presenter's remote sends PageDown and PageUp.
  const goals = { ArrowRight: next, PageDown: next, " ": next, ArrowLeft: back, PageUp: back };
  const goal = { ...goals, Home: 0, End: frames.length - 1 }[event.key];
  if (goal !== undefined) show(goal);
  else if (event.key.toLowerCase() === "z") toggleZoom();
  else return;
  event.preventDefault();
};

pane.onpointerdown = (event) => {
  pane.setPointerCapture(event.pointerId);
  pane.classList.add("dragged");
};
pane.onlostpointercapture = () => pane.classList.remove("dragged");
pane.onpointermove = (event) => {
  if (!pane.hasPointerCapture(event.pointerId)) return;
  camera.x += event.movementX;
  camera.y += event.movementY;
  moveCamera();
};

// Graphviz stops each line short of both its arrowheads, and one of them is always hidden.
for (const arrow of arrows) {
  const line = arrow.querySelector("path");
  const tips = [...arrow.querySelectorAll("polygon")].map(({ points }) => `${points[1].x},${points[1].y}`);
  if (line) line.setAttribute("d", `M${tips[0]}L${line.getAttribute("d").slice(1)}L${tips[1]}`);
}
for (const title of svg.querySelectorAll("title")) title.remove();
svg.setAttribute("width", size.width);
svg.setAttribute("height", size.height);
element("slider").max = frames.length - 1;
show(0);
