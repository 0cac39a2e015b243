// The dialog that shows arrays entry by entry.

const LONGEST_SIDE = 32;
const MOST_CELLS = 2048;

function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function written(x, digits) {
  if (typeof x === "bigint") return String(x);
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : x > 0 ? "inf" : "-inf";
  const rounded = Number(x.toPrecision(digits));
  return rounded && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7) ? rounded.toExponential() : String(rounded);
}

// A function from a flat index to that entry's text.
function reader({ type, bytes, dtype }) {
  const numbers = new window[type](Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0)).buffer);
  if (dtype === "bool") return (at) => (numbers[at] ? "True" : "False");
  if (!dtype.startsWith("complex")) return (at) => written(numbers[at], 6);
  return (at) => `${written(numbers[2 * at], 6)}+${written(numbers[2 * at + 1], 6)}j`.replace("+-", "-");
}

const product = (lengths) => lengths.reduce((a, b) => a * b, 1);
const range = (start, stop) => Array.from({ length: stop - start }, (_, i) => start + i);
const unravel = (at, shape) => shape.map((length, axis) => Math.floor(at / product(shape.slice(axis + 1))) % length);

// The matrices in the last two axes, from the entry at `start` on, as many as fit.
function slices(array, read, start) {
  const leading = array.shape.slice(0, -2);
  const [height, width] = [1, 1, ...array.shape].slice(-2);
  const [top, left] = [0, 0, ...start].slice(-2);
  const rows = range(top, Math.min(height, top + LONGEST_SIDE));
  const columns = range(left, Math.min(width, left + LONGEST_SIDE));
  const first = leading.reduce((at, length, axis) => at * length + start[axis], 0);
  const last = Math.min(product(leading), first + Math.floor(MOST_CELLS / (rows.length * columns.length)));
  return range(first, last).map((slice) => {
    const entry = (row, column) => {
      const at = (slice * height + row) * width + column;
      const text = at < array.kept ? read(at) : "·";
      return make("td", { className: /nan|inf/.test(text) ? "bad" : "" }, text);
    };
    const line = (label, cells) => make("tr", {}, ...(array.shape.length > 1 ? [make("th", {}, label)] : []), ...cells);
    const table = make("table", { className: "entries" });
    if (leading.length) table.append(make("caption", {}, `[${unravel(slice, leading).join(", ")}, :, :]`));
    if (array.shape.length) table.append(line("", columns.map((column) => make("th", {}, column))));
    table.append(...rows.map((row) => line(row, columns.map((column) => entry(row, column)))));
    return table;
  });
}

function arraySection(label, index) {
  const array = data.arrays[index];
  const [read, count] = [reader(array), product(array.shape)];
  const tables = make("div", { className: "slices" });
  const inputs = array.shape.map((length, axis) =>
    make("input", { type: "number", min: 0, max: length - 1, value: 0, ariaLabel: `Axis ${axis}` }),
  );
  const draw = () => {
    const start = inputs.map((input) => Math.max(0, Math.min(input.max, Math.floor(input.value))));
    tables.replaceChildren(...(count ? slices(array, read, start) : []));
  };
  draw();
  const section = make("section", { oninput: draw }, make("h3", {}, label, " ", make("small", {}, array.about)));
  if (array.kept < count) {
    const [kept, all] = [array.kept, count].map((n) => n.toLocaleString("en"));
    section.append(make("p", { className: "note" }, `The page holds the first ${kept} of these ${all} entries.`));
  }
  if (tables.querySelectorAll("td").length < count) section.append(make("p", {}, "Show from index ", ...inputs));
  section.append(tables);
  return section;
}

// `parts` pairs each label with an index into data.arrays.
function openArrays(subject, parts) {
  element("subject").textContent = subject;
  element("contents").replaceChildren(...parts.map((part) => arraySection(...part)));
  element("opened").showModal();
  element("contents").scrollTop = 0;
}

element("opened").onclick = ({ target }) => {
  if (target === element("opened")) target.close(); // a click on the backdrop
};
