// Stepping through the frames.

const frames = data.frames;
const boxes = [...svg.querySelectorAll(".node")];
const arrows = [...svg.querySelectorAll(".edge")];
const lines = (box, row) => [...(element(`a_${box.id}_${row}`)?.querySelectorAll("text") ?? [])];
const largestText = boxes.some((box) => lines(box, "shape").length) ? 100 : 130; // scalars leave room to spare
let position = 0;
let grads = {}; // for each box that a gradient has reached, what it holds by now

function show(wanted) {
  position = Math.max(0, Math.min(frames.length - 1, wanted));
  const frame = frames[position];
  const past = frames.slice(0, position + 1);
  const ahead = frames.slice(position + 1).filter((later) => later.phase === "forward");
  const waiting = new Set(ahead.flatMap((later) => [later.current, ...later.arrows]));
  const crossed = new Set(past.flatMap((earlier) => (earlier.phase === "backward" ? earlier.arrows : [])));
  grads = Object.assign({}, ...past.map((earlier) => earlier.grads));

  for (const box of boxes) {
    const [current, involved] = [box.id === frame.current, frame.others.includes(box.id)];
    box.classList.toggle("waiting", waiting.has(box.id));
    box.classList.toggle("current", current);
    box.classList.toggle("involved", involved);
    if (current || involved) box.setAttribute("tabindex", 0);
    else box.removeAttribute("tabindex");
    const grad = grads[box.id];
    lines(box, "grad").forEach((line, i) => {
      const text = grad?.lines[i] ?? "";
      if (line.textContent !== text) line.textContent = text;
      line.setAttribute("class", grad?.final ? "final" : "partial");
    });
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
  follow(frame.sight);
}

// Shrink the words a little rather than make a lecturer scroll.
function fitPanel() {
  const panel = element("panel");
  const smallest = Math.max(70, 85 / unit()); // about 12 px on a phone
  for (let percent = largestText; percent >= smallest; percent -= 5) {
    panel.style.fontSize = `${percent}%`;
    if (panel.scrollHeight <= panel.clientHeight && panel.scrollWidth <= panel.clientWidth) break;
  }
  panel.scrollTop = 0;
}

function openBox(id) {
  const { subject, value, grad } = data.boxes[id];
  const partial = grads[id] && !grads[id].final ? grads[id].array : null;
  const whole = grads[id]?.final ? "gradient" : "gradient, at the end of the pass";
  const parts = [["value", value], ["gradient so far", partial], [whole, grad]];
  openArrays(subject, parts.filter(([, index]) => index !== null));
}

function activate({ target }) {
  const [box, array, more] = [".node", "[data-array]", ".more"].map((kind) => target.closest(kind));
  if (box) openBox(box.id);
  else if (array) openArrays(array.dataset.subject, [["entries", array.dataset.array]]);
  else if (more) {
    for (const part of more.parentElement.querySelectorAll(":scope > [hidden]")) part.hidden = false;
    more.remove();
  }
}

const forward = () => show(position + 1);
const backward = () => show(position - 1);
const jump = () => data.jump && show(data.jump.frame);
const keys = {
  ArrowRight: forward,
  " ": forward,
  PageDown: forward, // a presenter's remote sends PageDown and PageUp
  ArrowLeft: backward,
  PageUp: backward,
  Home: () => show(0),
  End: () => show(frames.length - 1),
  "+": zoomIn,
  "=": zoomIn,
  "-": zoomOut,
  0: resetZoom,
  z: toggleWhole,
  n: jump,
};

document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || element("opened").open) return;
  const action = keys[event.key] ?? keys[event.key.toLowerCase()];
  if (action) action();
  else if (event.key === "Enter" && event.target.matches("[tabindex]")) activate(event);
  else return;
  event.preventDefault(); // or Space would also press the button that was clicked last
};
pane.onclick = element("panel").onclick = activate;
element("back").onclick = backward;
element("next").onclick = forward;
element("jump").onclick = jump;
element("slider").oninput = (event) => show(Number(event.target.value));
window.onresize = () => show(position);

// The address holds the step, for a reload or a link. Browsers limit how often it may change, so it is
// written when a gesture ends. A notebook's frame has no address of its own.
const stepInAddress = () => (parseInt(location.hash.slice(1)) || 1) - 1;
for (const type of location.protocol === "about:" ? [] : ["keyup", "click", "change"]) {
  document.addEventListener(type, () => position === stepInAddress() || history.replaceState(null, "", `#${position + 1}`));
}
window.onhashchange = () => position === stepInAddress() || show(stepInAddress());

// Graphviz stops each line short of both its arrowheads, and one of them is always hidden.
for (const arrow of arrows) {
  const line = arrow.querySelector("path");
  const tips = [...arrow.querySelectorAll("polygon")].map(({ points }) => `${points[1].x},${points[1].y}`);
  if (line) line.setAttribute("d", `M${tips[0]}L${line.getAttribute("d").slice(1)}L${tips[1]}`);
}
for (const title of svg.querySelectorAll("title")) title.remove();
if (data.jump) Object.assign(element("jump"), { hidden: false, textContent: data.jump.label });
element("slider").max = frames.length - 1;
show(stepInAddress());
