// What the model is, where its parameters are, and its settings.

// Each fact is the first of these settings that a config or the metadata has. A setting may have a
// prefix, such as "text_config." or "llama.".
const SETTINGS = {
  Layers: "num_hidden_layers n_layer n_layers num_layers block_count",
  Width: "hidden_size n_embd d_model dim embedding_length",
  "Feed-forward width": "intermediate_size n_inner d_ff feed_forward_length",
  "Attention heads": "num_attention_heads n_head n_heads num_heads attention.head_count",
  "Key and value heads": "num_key_value_heads attention.head_count_kv",
  Experts: "num_local_experts num_experts n_routed_experts expert_count",
  "Experts per token": "num_experts_per_tok expert_used_count",
  Vocabulary: "vocab_size ggml.tokens",
  Context: "max_position_embeddings n_positions context_length",
};
const ARCHITECTURE =
  "architectures _class_name model_type general.architecture modelspec.architecture";
const BASE =
  "base_model_name_or_path general.base_model.0.name ss_sd_model_name ss_base_model_version model";
const ALPHA = "lora_alpha ss_network_alpha lora.alpha";

function findSetting(sheets, keys) {
  const entries = sheets.flatMap((sheet) => sheet.entries).filter(([, value]) => value !== "null");
  const ofText = entries.filter(([key]) => !/vision|audio/.test(key));
  for (const key of keys.split(" ")) {
    const found =
      ofText.find(([own]) => own === key) ??
      (/[_.]/.test(key) ? ofText.find(([own]) => own.endsWith(`.${key}`)) : null);
    if (found) return found;
  }
  return null;
}

function settingText(sheets, keys) {
  const [key, value, length] = findSetting(sheets, keys) ?? [];
  if (key?.endsWith("tokens")) return whole(length);
  return /^\d+$/.test(value) ? whole(Number(value)) : value?.replace(/^\["(.*)"\]$/, "$1");
}

const sheetsOf = (model, prefix) =>
  model.sheets.filter(({ file }) => (prefix ? file.startsWith(prefix) : !file.includes("/")));

function architectureOf(model) {
  const name = settingText(sheetsOf(model, ""), ARCHITECTURE);
  return model.adapter ? `${model.adapter} adapter${name ? ` (${name})` : ""}` : name;
}

function quantisationOf(model) {
  const quantised = model.tensors.filter((t) => t.isDecoded || /^(I?Q|TQ|MXFP|NVFP)/.test(t.dtype));
  const types = [...groupBy(quantised, (tensor) => tensor.dtype)];
  const names = largestFirst(types, ([, tensors]) => sum(tensors, (tensor) => tensor.count));
  const share = sum(quantised, (tensor) => tensor.count) / model.parameters;
  if (!quantised.length) return settingText(model.sheets, "quant_method");
  return `${names.map(([name]) => name).join(", ")}, for ${percent(share)} of the parameters`;
}

function factsOf(model) {
  const own = sheetsOf(model, "");
  const adapter = [
    ["Base model", settingText(own, BASE) ?? "Not stated"],
    ["Rank", [...new Set(model.ranks)].join(" to ")],
    ["Alpha", settingText(own, ALPHA)],
    ["Modules", findSetting(own, "target_modules")?.[1].replace(/[["\]]/g, "")],
  ];
  return new Map([
    ["Architecture", architectureOf(model) ?? "Not stated"],
    ["Format", `${model.format}, ${counted(model.files, "file")}`],
    ["Quantisation", quantisationOf(model)],
    ...(model.adapter
      ? adapter
      : Object.entries(SETTINGS).map(([term, keys]) => [term, settingText(own, keys)])),
    ...model.components.map((prefix) => [
      prefix,
      settingText(sheetsOf(model, prefix), ARCHITECTURE),
    ]),
  ]);
}

function showFacts() {
  const now = factsOf(model);
  const old = before ? factsOf(before) : now;
  if (before)
    old.set("Quantisation", old.get("Quantisation") ?? (now.get("Quantisation") && "None"));
  if (before)
    now.set("Quantisation", now.get("Quantisation") ?? (old.get("Quantisation") && "None"));
  const terms = new Set([...now.keys(), ...old.keys()]);
  fill(byId("facts"), facts([...terms].map((term) => [term, arrow(old.get(term), now.get(term))])));
}

// The first that matches a name counts.
const ROLES = [
  ["Norms", /norm|(^|[._])ln(_|\.|\d)|(^|\.)bn\d*\./i],
  ["Experts", /expert|_exps|_shexp/],
  ["Attention", /attn|attention(?!s)|Attention/],
  [
    "Feed-forward",
    /mlp|ffn|moe|feed_forward|DenseRelu|intermediate|output\.dense|[._](ff|fc\d)[._]/,
  ],
  ["Embeddings", /emb|(^|\.)(wte|wpe|shared)\./],
  ["Output head", /head|classifier|^output\.|(^|\.)score\./],
];

function roleOf(tensor) {
  const role = ROLES.find(([, pattern]) => pattern.test(tensor.name));
  return role?.[0] ?? (tensor.shape.length >= 4 ? "Convolutions" : "Other");
}

function shares(title, keyOf) {
  const MOST_BARS = 8;
  const totals = [...groupBy(model.tensors, keyOf)].map(([key, tensors]) => [
    key,
    sum(tensors, (tensor) => tensor.count),
  ]);
  const parts = largestFirst(totals, ([, count]) => count);
  if (parts.length > MOST_BARS) {
    const rest = parts.splice(MOST_BARS - 1);
    parts.push([`${rest.length} more`, sum(rest, ([, count]) => count)]);
  }
  const rows = parts.map(([key, count]) => {
    const share = count / model.parameters || 0;
    const bar = make("div.bar");
    bar.style.width = `${100 * share}%`;
    const text = share > 0 && share < 0.001 ? "<0.1%" : percent(share);
    return [make("span", key), bar, make("span", amount(count)), make("span.muted", text)];
  });
  return [make("h3.muted", title), make("div.shares", rows)];
}

function showShares() {
  const byRole = shares("By role", roleOf);
  const componentOf = (tensor) => tensor.name.slice(0, tensor.name.indexOf("/"));
  fill(
    byId("shares"),
    model.components.length ? shares("By component", componentOf) : byRole,
    shares("By dtype", (tensor) => tensor.dtype),
  );
}

function tile(term, figure, note, tone) {
  const kind = tone ? `dd.figure.${tone}` : "dd.figure";
  return make("div", make("dt", term), make(kind, figure), make("dd.muted", note));
}

function showHeader(...verdicts) {
  const both = (of) => arrow(before && of(before), of(model));
  const bits = (of) => real((8 * of.bytes) / of.parameters || 0);
  document.title = byId("title").textContent = visible(models.map(({ name }) => name).join(" → "));
  fill(
    byId("subtitle"),
    [both(architectureOf), both((of) => of.format)].filter(Boolean).join(" · "),
  );
  fill(
    byId("tiles"),
    tile(
      "Parameters",
      both((of) => amount(of.parameters)),
      `in ${both((of) => whole(of.tensors.length))} tensors`,
    ),
    tile(
      "Size",
      both((of) => size(of.bytes)),
      `${both(bits)} bits per parameter`,
    ),
    verdicts,
  );
  fill(byId("footer"), `Made by stfs ${outline.version}. Statistics cover the finite values.`);
}

function entryText([, value, length]) {
  return length > 8 ? `${whole(length)} items: ${value}` : value;
}

function showSettings() {
  const columns = [
    { title: "Key", cell: ([key]) => make("span.name", key) },
    { title: "Value", cell: entryText },
  ];
  byId("settings").hidden = !model.sheets.length;
  for (const { file, entries } of model.sheets) {
    const summary = make("summary", file, make("span.muted", ` (${whole(entries.length)})`));
    byId("settings").append(make("details", summary, table(columns, entries, 100)));
  }
}
