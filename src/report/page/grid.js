// The grids of layers by modules. A cell stands for one tensor, or for several, such as experts.

const SHADES = 9;
// These keep the page quick, whatever the names are. The table has every tensor.
const MOST_COLUMNS = 128,
  MOST_ROWS = 100,
  MOST_CELLS = 20000,
  MOST_LOOSE = 40,
  MOST_SIBLINGS = 512;

const LAYER = /^(.*?(?:^|[./]))(\d+)\.(.+)$/s;
// kohya's adapters join the parts of a name with underscores.
const KOHYA_LAYER = /^(lora_.*?_)(\d+)[_.](.+)$/s;
// A UNet's blocks are numbered twice.
const SUBLAYER = /^(resnets|attentions|upsamplers|downsamplers)[._](\d+)[._](.+)$/s;
const REPEAT = /((?:expert|block|resnet|attention)s?[._])\d+/g;

// Returns [stack, layer, module], or null for a tensor that is in no layer.
function placeOf(name) {
  const [, stack, layer, rest] =
    LAYER.exec(name.startsWith("lora_") ? "" : name) ?? KOHYA_LAYER.exec(name) ?? [];
  if (stack === undefined) return null;
  const [, kind, sublayer, inner] = SUBLAYER.exec(rest) ?? [];
  const module = (kind ? `${kind}.${inner}` : rest).replace(REPEAT, "$1*").replace(/\.weight$/, "");
  return [stack, kind ? `${layer}.${sublayer}` : layer, module];
}

function arrangeStack(name, placed) {
  const layers = sortedByText([...new Set(placed.map(({ layer }) => layer))], (layer) => layer);
  const perColumn = Math.ceil(layers.length / MOST_COLUMNS);
  const columnOf = new Map(layers.map((layer, i) => [layer, Math.floor(i / perColumn)]));
  let modules = groupBy(placed, ({ module }) => module);
  if (modules.size > MOST_ROWS)
    modules = groupBy(placed, ({ module }) => module.replace(/\d+/g, "*"));
  const rows = sortedByText([...modules], ([module]) => module).map(([module, members]) => {
    const tensors = members.map(({ tensor }) => tensor);
    const cells = [];
    for (const { layer, tensor } of members) (cells[columnOf.get(layer)] ??= []).push(tensor);
    return { module, cells, isMajor: tensors.some((t) => t.isMatrix || hasNonfinite(t)) };
  });
  const count = sum(placed, ({ tensor }) => tensor.count);
  return {
    name,
    count,
    rows,
    layers: layers.length,
    ticks: layers.filter((_, i) => i % perColumn === 0),
  };
}

function arrange() {
  const placed = allTensors.map((tensor) => {
    const [stack, layer, module] = placeOf(tensor.name) ?? [];
    return { stack, layer, module, tensor };
  });
  const groups = groupBy(placed, ({ stack }) => stack);
  const loose = (groups.get(undefined) ?? []).map(({ tensor }) => tensor);
  groups.delete(undefined);
  const stacks = [...groups].map(([name, members]) => arrangeStack(name, members));
  return { stacks: largestFirst(stacks, ({ count }) => count), loose };
}

const { stacks, loose } = arrange();

// What a cell shows in place of a shade. The first that fits any of its tensors counts.
const MARKS = [
  { kind: "nonfinite", sign: "!", title: "NaN or Inf", fits: hasNonfinite },
  {
    kind: "empty",
    sign: "0",
    title: "only zeros",
    fits: (t, measure) => isEmpty(t) && !measure.isChange,
  },
  ...[
    ["reshaped", "≠"],
    ["added", "+"],
    ["removed", "−"],
    ["moved", "→"],
    ["unknown", "?"],
  ].map(([kind, sign]) => ({
    kind,
    sign,
    title: kind,
    fits: (t) => t.change === kind,
    isChange: true,
  })),
  {
    kind: "replaced",
    sign: "∗",
    title: "changed, with no measure",
    fits: (t, measure) => t.change === "changed" && measure.of(t) == null,
    isChange: true,
  },
];

function summarise(tensors, measure) {
  const counting = tensors.filter((tensor) => measure.isChange || tensor.change !== "removed");
  const mark = MARKS.find(
    ({ fits, isChange }) =>
      (measure.isChange || !isChange) && tensors.some((t) => fits(t, measure)),
  );
  const rank = (tensor) =>
    mark?.fits(tensor, measure) ? Infinity : (measure.of(tensor) ?? -Infinity);
  const first = counting.reduce(
    (best, t) => (rank(t) > rank(best) ? t : best),
    counting[0] ?? tensors[0],
  );
  const value = !counting.length
    ? null
    : measure.addsUp
      ? sum(counting, measure.of)
      : measure.of(first);
  return { tensors, first, value, mark };
}

// The scale is logarithmic. A few cells lie below it, lest they make the rest alike.
function scaleOf(cells) {
  const values = Float64Array.from(
    cells.filter(({ value, mark }) => value > 0 && !mark),
    ({ value }) => value,
  ).sort();
  const spared = Math.floor(values.length / 50);
  const [low, high] = [values[spared], values.at(-1)];
  const shadeOf = (value) => {
    const share = Math.log(value / low) / Math.log(high / low);
    return Number.isNaN(share)
      ? SHADES >> 1
      : Math.min(Math.max(Math.floor(share * SHADES), 0), SHADES - 1);
  };
  return { low, high, shadeOf, isCut: spared > 0 };
}

function paint({ tensors, first, value, mark }, measure, scale, onclick) {
  const kind = mark?.kind ?? (value > 0 ? `s${scale.shadeOf(value)}` : "none");
  const cell = make(`div.cell.${kind}`, mark?.sign);
  const others = tensors.length > 1 ? `, among ${whole(tensors.length)} tensors` : "";
  cell.title = visible(`${first.name}\n${mark?.title ?? measure.format(value)}${others}`);
  cell.onclick = () => {
    cell.closest("section").querySelector(".chosen")?.classList.remove("chosen");
    cell.classList.add("chosen");
    onclick();
  };
  return cell;
}

function showCell({ tensors, first }, measure) {
  if (tensors.length === 1) return showDetail(first);
  const cells = tensors.slice(0, MOST_SIBLINGS).map((tensor) => summarise([tensor], measure));
  const scale = scaleOf(cells);
  const strip = make(
    "div.strip",
    cells.map((cell) => paint(cell, measure, scale, () => showDetail(cell.first, siblings))),
  );
  const siblings = [
    make("p.muted", `${whole(tensors.length)} tensors share this cell:`),
    strip,
    make("h3"),
  ];
  strip.children[tensors.indexOf(first)]?.classList.add("chosen");
  showDetail(first, siblings);
}

function drawStack({ name, count, layers, ticks, rows }, measure, scale) {
  const every = ticks.length > 64 ? 8 : ticks.length > 32 ? 4 : ticks.length > 16 ? 2 : 1;
  const grid = make(
    "div.grid",
    make("span"),
    ticks.map((tick, i) => make("span.tick", i % every === 0 && tick)),
  );
  grid.style.gridTemplateColumns = `max-content repeat(${ticks.length}, minmax(3px, ${stacks.length > 2 ? 24 : 40}px))`;
  for (const { module, cells } of rows) {
    const own = byId("by-row").checked ? scaleOf(cells.filter(Boolean)) : scale;
    grid.append(Object.assign(make("span.name", module), { title: visible(module) }));
    for (const cell of Array.from(ticks, (_, i) => cells[i]))
      grid.append(cell ? paint(cell, measure, own, () => showCell(cell, measure)) : make("span"));
  }
  const note = ` · ${counted(layers, "layer")}, ${amount(count)} parameters`;
  return make("div", make("h3", `${name}*`, make("span.muted", note)), grid);
}

function showLegend(cells, measure, scale) {
  const ramp = Array.from({ length: SHADES }, (_, shade) => make(`div.cell.s${shade}`));
  const least = `${scale.isCut ? "≤ " : ""}${measure.format(scale.low)}`;
  const ends = byId("by-row").checked
    ? ["least in its row", "most"]
    : [least, measure.format(scale.high)];
  const marks = MARKS.filter((mark) => cells.some((cell) => cell.mark === mark));
  const hasBlank = cells.some(({ value, mark }) => !mark && !(value > 0));
  fill(
    byId("legend"),
    scale.low && make("span", ends[0], make("span.strip", ramp), ends[1]),
    hasBlank &&
      make(
        "span",
        make("div.cell.none"),
        measure.isChange ? "the same values" : (measure.blank ?? "zero or undefined"),
      ),
    marks.map(({ kind, sign, title }) => make("span", make(`div.cell.${kind}`, sign), title)),
    make("span.muted", "Click a cell for its histogram."),
  );
}

// Returns the cell that most calls for a look.
function showGrids() {
  const measure = MEASURES[byId("measure").selectedIndex];
  const withVectors = byId("vectors").checked;
  const shown = [];
  let room = MOST_CELLS;
  let isCut = false;
  for (const stack of stacks) {
    const wanted = stack.rows.filter((row) => withVectors || row.isMajor);
    const rows = wanted
      .slice(0, Math.min(MOST_ROWS, Math.max(room, 0) / stack.ticks.length))
      .map(({ module, cells }) => ({
        module,
        cells: cells.map((tensors) => summarise(tensors, measure)),
      }));
    isCut ||= rows.length < wanted.length;
    room -= rows.length && rows.length * stack.ticks.length + MOST_CELLS / 50;
    if (rows.length) shown.push({ ...stack, rows });
  }
  const wanted = loose.filter((tensor) => withVectors || tensor.isMatrix || hasNonfinite(tensor));
  const chips = wanted.slice(0, MOST_LOOSE).map((tensor) => summarise([tensor], measure));
  const cells = [...shown.flatMap(({ rows }) => rows.flatMap((row) => row.cells)), ...chips];
  const scale = scaleOf(cells);
  const drawChip = (cell) =>
    make(
      "span",
      paint(cell, measure, scale, () => showCell(cell, measure)),
      make("span.name", cell.first.name),
    );

  showLegend(cells, measure, scale);
  fill(
    byId("grids"),
    shown.map((stack) => drawStack(stack, measure, scale)),
    chips.length > 0 &&
      make("div", make("h3", "Outside the layers"), make("div.loose", chips.map(drawChip))),
    (isCut || wanted.length > chips.length) &&
      make("p.muted", "The rest is only in the table below."),
  );
  const [worst] = largestFirst(cells, ({ mark, value }) => (mark === MARKS[0] ? 1e308 : value));
  return worst;
}

function setUpGrids() {
  const FEW_ROWS = 30;
  const rows = stacks.flatMap((stack) => stack.rows);
  fill(
    byId("measure"),
    MEASURES.map(({ key, title }) => Object.assign(make("option", title), { value: key })),
  );
  byId("vectors").checked = rows.length <= FEW_ROWS || !rows.some((row) => row.isMajor);
  for (const id of ["measure", "by-row", "vectors"]) byId(id).onchange = showGrids;
  // Many grids would push the findings out of sight.
  if (stacks.length > 3) byId("layers").before(byId("changes"), byId("findings"));
  const worst = showGrids();
  if (worst) showCell(worst, MEASURES[0]);
  else fill(byId("detail"), make("p.muted", "No tensor is chosen."));
}
