// The table of all tensors, and the panel that shows one of them.

const BAR_HEIGHT = 25;

// `bars` has a letter for each bar, with "a" for none. They fill the share `from` to `to` of the width.
function barPath(kind, bars, from, to) {
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  const step = (to - from) / bars.length;
  const tops = [...bars].map((bar) => `V${BAR_HEIGHT - (bar.charCodeAt(0) - 97)}h${step}`);
  path.setAttribute("d", `M${from} ${BAR_HEIGHT}${tops.join("")}V${BAR_HEIGHT}`);
  path.setAttribute("class", kind);
  return path;
}

// Each series is [class, bars, low, high], and they share one axis. Returns the plot and its ends.
function plot(series) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", `0 0 100 ${BAR_HEIGHT}`);
  svg.setAttribute("preserveAspectRatio", "none");
  const low = Math.min(...series.map(([, , start]) => start));
  const high = Math.max(...series.map(([, , , end]) => end));
  for (const [kind, bars, start, end] of series) {
    const at = (value) => 100 * ((value - low) / (high - low)) || 0;
    const left = high > low ? Math.min(at(start), 98) : 49;
    const right = Math.max(at(end), left + 2);
    svg.append(barPath(kind, end > start ? bars : "z", left, right));
  }
  return [svg, low, high];
}

function histogram(title, tensor, seriesOf) {
  const series = [["now", ...seriesOf(tensor)]];
  if (tensor.was?.all && tensor.change !== "same") series.push(["before", ...seriesOf(tensor.was)]);
  const [svg, low, high] = plot(series);
  const digits = [3, 5, 7].find((count) => real(low, count) !== real(high, count)) ?? 3;
  return [
    make("h3.muted", title, series.length > 1 && make("span.warn", " · before")),
    svg,
    make("div.axis", make("span", real(low, digits)), make("span", real(high, digits))),
  ];
}

const shapeText = (tensor) => `[${tensor.shape.join(", ")}]`;

function nonfiniteText({ nan, inf }) {
  return [nan && `${whole(nan)} NaN`, inf && `${whole(inf)} Inf`].filter(Boolean).join(" and ");
}

function changeText(tensor) {
  if (tensor.change === "moved") return `moved from ${tensor.was.name}`;
  if (tensor.change === "retyped") return "the same values";
  return tensor.relative == null ? tensor.change : percent(tensor.relative);
}

const needsDequantising = (tensor) => tensor.isDecoded || model.isDequantised;

function pathsOf(tensor) {
  if (model.isAligned || tensor.change === "removed" || !tensor.isMeasured) return [];
  const elements = [tensor.nonfiniteAt, tensor.outlierAt].filter((index) => index !== null);
  const paths = [...elements.map((index) => pathOfElement(tensor, index)), pathOfPicture(tensor)];
  return [
    make("h3.muted", needsDequantising(tensor) ? "In a mount with -o dequantize" : "In a mount"),
    paths.map((path) => make("p", makeName("code", path))),
  ];
}

function valueFacts(tensor) {
  if (tensor.min == null) return [["Values", tensor.isMeasured ? "None is finite" : "Not decoded"]];
  return [
    ["Range", `${real(tensor.min)} to ${real(tensor.max)}`],
    ["1% to 99%", `${real(tensor.p1)} to ${real(tensor.p99)}`],
    ["Mean, median", `${real(tensor.mean)}, ${real(tensor.median)}`],
    ["Std (σ)", arrow(tensor.was?.std && real(tensor.was.std), real(tensor.std))],
    ["Furthest", tensor.sigmas && `${sigmas(tensor.sigmas)} from the mean`],
    ["Kurtosis", real(tensor.kurtosis)],
    ["Zeros", percent(tensor.zeros / tensor.count)],
  ];
}

// `siblings` shows the other tensors of its cell in the grid.
function showDetail(tensor, siblings) {
  const both = (of) => arrow(tensor.was && of(tensor.was), of(tensor));
  fill(
    byId("detail"),
    siblings,
    makeName("h2.name", tensor.name),
    make(
      "dl.facts",
      facts([
        ["Not finite", tensor.nonfinite && make("b.bad", nonfiniteText(tensor))],
        ["Change", changeText(tensor)],
        ["Largest change", tensor.gap && real(tensor.gap)],
        ["Cosine", tensor.cosine != null && real(tensor.cosine, 7)],
        ["Dtype", both((of) => of.dtype)],
        ["Shape", both(shapeText)],
        ["Parameters", `${amount(tensor.count)} in ${size(tensor.bytes)}`],
        ...valueFacts(tensor),
      ]),
    ),
    tensor.min != null && [
      histogram("Middle 99.8% of values", tensor, (of) => [of.bulk, of.low, of.high]),
      histogram("All values, log scale", tensor, (of) => [of.all, of.min, of.max]),
    ],
    pathsOf(tensor),
  );
}

const NAME_COLUMN = {
  title: "Tensor",
  cell: (tensor) =>
    Object.assign(makeName("button.name", tensor.name), {
      onclick() {
        showDetail(tensor);
        byId("detail").scrollIntoView({ block: "nearest" });
      },
    }),
};

// A column that has a `rank` sorts by it, with the largest first.
const TENSOR_COLUMNS = [
  NAME_COLUMN,
  { title: "Dtype", kind: ".tight", cell: (t) => t.dtype },
  { title: "Shape", kind: ".tight", cell: shapeText, rank: (t) => t.count },
  {
    title: "Histogram",
    kind: ".tight",
    cell: (t) => t.min != null && plot([["now", t.bulk, t.low, t.high]])[0],
  },
  { title: "Std", kind: ".number", cell: (t) => real(t.std), rank: (t) => t.std },
  !before && { title: "Largest", kind: ".number", cell: (t) => real(t.peak), rank: (t) => t.peak },
  {
    title: "Furthest",
    kind: ".number",
    cell: (t) => (t.nonfinite ? make("b.bad", nonfiniteText(t)) : sigmas(t.sigmas)),
    rank: (t) => (t.nonfinite ? 1e308 : t.sigmas),
  },
  before && {
    title: "Change",
    kind: ".number",
    cell: (t) => (t.relative == null ? t.change : percent(t.relative)),
    rank: (t) => t.relative,
  },
].filter(Boolean);

function showTensors(order = NAME_COLUMN) {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = allTensors.filter(({ name, dtype }) =>
    words.every((word) => name.toLowerCase().includes(word) || dtype.toLowerCase() === word),
  );
  const columns = TENSOR_COLUMNS.map((column) => {
    if (!column.rank && column !== NAME_COLUMN) return column;
    const heading = make(
      `th${column.kind ?? ""}`,
      button("button", `${column.title} ▾`, () => showTensors(column)),
    );
    if (column === order) heading.ariaSort = column.rank ? "descending" : "ascending";
    return { ...column, heading };
  });
  byId("filter").oninput = () => showTensors(order);
  fill(byId("matches"), counted(matching.length, "tensor"));
  fill(
    byId("tensors"),
    table(columns, order.rank ? largestFirst(matching, order.rank) : matching, 25),
  );
}
