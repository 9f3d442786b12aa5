/* What a report says of a model without reading its tensors. */
#include "adapter/config.h"
#include "arch/adapter_names.h"
#include "base/json_writer.h"
#include "format/locate/pipeline.h"
#include "listing/rows.h"
#include "report/internal.h"

enum { LONGEST_VALUE = 1000 };
/* An object with more members, such as a classifier's labels, is one setting. */
enum { MOST_NESTED_SETTINGS = 100, DEEPEST_SETTING = 3 };

static bool has_usual_name(const char *file)
{
    static const char *const stems[] = {
        "model.",         "model-",    "model_index.",  "pytorch_model.",
        "adapter_model.", "adapters.", "consolidated.", "diffusion_pytorch_model."};
    for (size_t i = 0; i < COUNT_OF(stems); i++)
        if (starts_with(file, stems[i]))
            return true;
    return false;
}

/* The page is for passing on, so it names the model and not its place on the disk. */
static void put_name(struct buf *out, const char *path)
{
    static const char cached[] = "/models--";
    char folder[PATH_MAX], real[PATH_MAX];
    const char *name = path_name(path);
    path_folder(folder, path);
    if (has_usual_name(name) && path_real(real, folder)) {
        char *repository = strstr(real, cached), *end = strstr(real, "/snapshots/");
        name = path_name(real);
        if (repository && end > repository) {
            *end = '\0';
            char *joint = strstr(repository + strlen(cached), "--");
            name = joint ? joint + strlen("--") : repository + strlen(cached);
        }
    }
    json_put_text(out, "name", *name ? name : path_name(path));
}

/* A list is told by its length too, since a long one is cut. */
static void put_entry(struct buf *out, const char *key, const char *value, bool is_list)
{
    AUTO_BUF struct buf cut = {0};
    buf_cut(&cut, value, LONGEST_VALUE, buf_str);
    json_begin_list(out, NULL);
    json_put_text(out, NULL, key);
    json_put_text(out, NULL, buf_ok(&cut) ? cut.data : NULL);
    out->failed |= cut.failed;
    if (is_list) {
        struct json json = config_open((struct json_span){value, strlen(value)});
        uint64_t length = 0;
        for (json_enter(&json, '['); json_element(&json) && json_skip(&json, NULL);)
            length++;
        json_put_count(out, NULL, length);
    }
    json_end_list(out);
}

static bool put_settings(struct buf *out, const char *prefix, const struct settings *settings,
                         unsigned depth)
{
    VEC_EACH (entry, &settings->entries) {
        AUTO_SETTINGS struct settings inner = {0};
        bool is_entered = *entry->value.at == '{' && depth < DEEPEST_SETTING;
        if (is_entered && !settings_read(&inner, entry->value))
            return false;
        is_entered = inner.entries.count && inner.entries.count <= MOST_NESTED_SETTINGS;
        AUTO_BUF struct buf value = {0};
        const char *key =
            arena_printf(&inner.arena, "%s%s%s", prefix, entry->key, is_entered ? "." : "");
        if (!key || (is_entered && !put_settings(out, key, &inner, depth + 1)))
            return false;
        if (is_entered)
            continue;
        if (*entry->value.at == '"')
            json_decode_bytes(entry->value, &value);
        else
            buf_json_compact(&value, entry->value, true);
        if (!buf_ok(&value))
            return false;
        put_entry(out, key, value.data, *entry->value.at == '[');
    }
    return true;
}

/* A config that cannot be read is one more finding. */
static bool put_config(struct buf *out, const struct report_input *input, const char *prefix,
                       const char *name)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    AUTO_SETTINGS struct settings settings = {0};
    if (!path_format(path, "%s%s", prefix, name))
        return false;
    bool is_read =
        input->read(input->context, path, &text) && settings_read(&settings, config_span(&text));
    if (!is_read && last_error()->code == ENOMEM)
        return false;
    if (is_read && !text.data)
        return true;
    json_begin_object(out, NULL);
    json_put_text(out, "file", path);
    json_put_text(out, "error", is_read ? NULL : last_error()->message);
    json_begin_list(out, "entries");
    if (is_read && !put_settings(out, "", &settings, 1) && last_error()->code == ENOMEM)
        return false;
    json_end_list(out);
    json_end_object(out);
    return true;
}

/* A config beside a GGUF or an adapter is another model's. */
static bool put_configs(struct buf *out, const struct subject *subject, bool is_adapter)
{
    const struct report_input *input = &subject->input;
    bool ok = true;
    json_begin_list(out, "configs");
    if (source_is_pipeline(input->source))
        ok = put_config(out, input, "", PIPELINE_INDEX);
    VEC_EACH (part, &subject->parts)
        if (ok && !source_is_gguf(input->source))
            ok = put_config(out, input, part->prefix,
                            is_adapter ? ADAPTER_CONFIG_FILE : CONFIG_FILE);
    json_end_list(out);
    return ok;
}

/* Says whether the model is an adapter. */
static bool put_adapter(struct buf *out, const struct subject *subject)
{
    static const char *const kinds[] = {
        [FORM_LORA] = "LoRA", [FORM_LOHA] = "LoHa", [FORM_LOKR] = "LoKr"};
    const char *kind = NULL;
    bool has_magnitudes = false;
    uint64_t ranks[2] = {UINT64_MAX, 0};
    VEC_EACH (tensor, &subject->tensors) {
        const struct ending *ending = key_ending(tensor->name);
        if (!ending && !(ending = key_lycoris_ending(tensor->name)))
            continue;
        has_magnitudes |= ending->part == PART_MAGNITUDE;
        if (ending->part == PART_DOWN || ending->part == PART_FULL)
            kind = kinds[ending->form];
        if ((ending->part != PART_DOWN && ending->part != PART_DOWN_2) || tensor->spec->rank < 2)
            continue;
        uint64_t rank = tensor->spec->shape[ending->layout == FACTORS_MLX];
        ranks[0] = min_u64(ranks[0], rank);
        ranks[1] = max_u64(ranks[1], rank);
    }
    json_put_text(out, "adapter", kind && has_magnitudes ? "DoRA" : kind);
    json_put_counts(out, "ranks", ranks, ranks[1] ? 2 : 0);
    return kind;
}

static void put_findings(struct buf *out, const struct subject *subject)
{
    const struct source *source = subject->input.source;
    json_begin_list(out, "problems");
    VEC_EACH (fault, &source->faults)
        json_put_text(out, NULL, fault->message);
    VEC_EACH (problem, &subject->input.problems)
        json_put_text(out, NULL, *problem);
    json_end_list(out);
    json_put_texts(out, "lost", &source->model.lost);
    json_put_texts(out, "notices", &source->notices);
}

static void put_metadata(struct buf *out, const struct model *model)
{
    json_begin_list(out, "metadata");
    VEC_EACH (pair, &model->metadata.pairs) {
        size_t prefix = model_prefix_length(model, pair->key);
        put_entry(out, pair->key, pair->value + strnlen(pair->value, prefix),
                  pair->type == METADATA_LIST);
    }
    json_end_list(out);
}

static void put_tensors(struct buf *out, const struct subject *subject)
{
    AUTO_BUF struct buf path = {0};
    json_begin_list(out, "tensors");
    VEC_EACH (tensor, &subject->tensors) {
        const char *scheme = tensor->scheme;
        buf_truncate(&path, 0);
        buf_tensor_path(&path, tensor->name,
                        (struct naming){subject->input.tree, subject->input.source});
        json_begin_list(out, NULL);
        json_put_text(out, NULL, tensor->name);
        json_put_text(out, NULL, scheme && *scheme ? scheme : tensor->spec->dtype->name);
        json_put_counts(out, NULL, tensor->spec->shape, tensor->spec->rank);
        json_put_count(out, NULL, tensor->size);
        json_put_count(out, NULL, scheme != NULL);
        if (buf_ok(&path) && !str_eq(path.data, tensor->name))
            json_put_text(out, NULL, path.data);
        json_end_list(out);
    }
    json_end_list(out);
    out->failed |= path.failed;
}

bool outline_write(const struct subject *subject, struct buf *out)
{
    const struct report_input *input = &subject->input;
    const struct source *source = input->source;
    json_begin_object(out, NULL);
    put_name(out, input->path);
    json_put_text(out, "format",
                  source_is_gguf(source)       ? "GGUF"
                  : source_is_writable(source) ? "safetensors"
                                               : "PyTorch checkpoint");
    json_put_count(out, "files", source->shards.count);
    json_put_bool(out, "isAligned", input->is_aligned);
    json_put_bool(out, "isDequantised", source->is_dequantised);
    json_put_texts(out, "components", &source->model.prefixes);
    if (!put_configs(out, subject, put_adapter(out, subject)))
        return false;
    put_findings(out, subject);
    put_metadata(out, input->model);
    put_tensors(out, subject);
    json_end_object(out);
    return buf_ok(out);
}
