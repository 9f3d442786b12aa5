/*
 * The formats of compressed-tensors. Its config assigns settings to modules by their class and by
 * Python's regular expressions, so a weight gets those that fit its tensors, if only one kind does.
 */
#include "base/byte_order.h"
#include "base/json_writer.h"
#include "quant/scheme.h"
#include "quant/target.h"

enum { RANK_LIMIT = 8, NV_BLOCK = 16, MX_BLOCK = 32 };

static bool check_format(const struct settings *settings)
{
    return settings_allow(settings, "format",
                          "float-quantized int-quantized naive-quantized pack-quantized "
                          "nvfp4-pack-quantized mxfp4-pack-quantized mxfp8-quantized "
                          "mixed-precision dense");
}

bool check_compressed(const struct settings *settings)
{
    AUTO_SETTINGS struct settings sparsity = {0};
    AUTO_SETTINGS struct settings groups = {0};
    /* Such weights are rotated, and mean nothing unless a loader rotates the activations too. */
    if (settings_has(settings, "transform_config"))
        return settings_refuse(settings, "transform_config");
    if (!settings_read(&sparsity, settings_get(settings, "sparsity_config")) ||
        !settings_read(&groups, settings_get(settings, "config_groups")))
        return false;
    VEC_EACH (entry, &groups.entries) {
        AUTO_SETTINGS struct settings group = {0};
        if (!settings_read(&group, entry->value) || !check_format(&group))
            return false;
    }
    return check_format(&sparsity) && check_format(settings);
}

static bool read_block(const struct settings *weights, uint64_t block[static 2])
{
    size_t axes;
    block[0] = settings_is(weights, "strategy", "tensor") ? WHOLE_AXIS : 1;
    block[1] = WHOLE_AXIS;
    if (settings_is(weights, "strategy", "tensor") || settings_is(weights, "strategy", "channel"))
        return true;
    if (settings_is(weights, "strategy", "group") ||
        settings_is(weights, "strategy", "tensor_group"))
        return settings_count(weights, "group_size", &block[1]);
    if (!settings_is(weights, "strategy", "block"))
        return settings_refuse(weights, "strategy");
    if (!settings_counts(weights, "block_structure", block, 2, &axes))
        return false;
    return axes == 2 || settings_refuse(weights, "block_structure");
}

static bool read_shape(struct finding *finding)
{
    const struct tensor *stored = take_needed(finding, "weight_shape");
    const struct spec *codes = &finding->codes->spec;
    uint64_t shape[RANK_LIMIT];
    uint8_t bytes[sizeof shape];
    if (!stored)
        return false;
    size_t rank = codes->rank;
    if (stored->spec.dtype->kind != KIND_SIGNED || rank > RANK_LIMIT || !rank ||
        spec_count(&stored->spec) != rank)
        return misfit(stored);
    size_t width = dtype_width(stored->spec.dtype);
    if (!tensor_read(stored, bytes, rank * width, 0))
        return false;
    for (size_t i = 0; i < rank; i++) {
        shape[i] = load_little_endian(bytes + i * width, width);
        if (i + 1 < rank && shape[i] != codes->shape[i])
            return misfit(finding->codes);
    }
    return set_shape(finding, shape, rank);
}

static bool describe_packed_integers(struct finding *finding, uint64_t bits, const uint64_t *block)
{
    struct group *group = &finding->group;
    if (finding->codes->spec.dtype->id != DTYPE_I32)
        return misfit(finding->codes);
    group->scheme = "packed-int";
    group->codes = plane_of_fields(finding->codes, bits);
    group->scales = plane_of(finding->scales);
    group->block_rows = block[0];
    group->block_columns = block[1];
    group->zero = (float)(1U << (bits - 1));
    return read_shape(finding);
}

static bool describe_packed_floats(struct finding *finding, const struct settings *weights,
                                   uint64_t block)
{
    struct group *group = &finding->group;
    if (!settings_is_literal(weights, "num_bits", "4"))
        return settings_refuse(weights, "num_bits");
    if (block != MX_BLOCK && block != NV_BLOCK)
        return settings_refuse(weights, "group_size");
    take(finding, "weight_shape");
    group->scheme = block == MX_BLOCK ? "mxfp4" : "nvfp4";
    if (block == MX_BLOCK)
        return describe_fp4(finding, block);
    if (!describe_nvfp4(finding, "weight_global_scale"))
        return false;
    group->outer.divides = true;
    return true;
}

static bool describe_bytes(struct finding *finding, bool is_float, const uint64_t *block)
{
    if (is_float != (finding->codes->spec.dtype->kind == KIND_FLOAT))
        return misfit(finding->codes);
    finding->group.scheme = !is_float ? "int8" : block[1] == WHOLE_AXIS ? "fp8" : "fp8-block";
    return block[1] == WHOLE_AXIS ? describe_scaled_rows(finding)
                                  : describe_scaled_blocks(finding, block[0], block[1]);
}

static bool add_zeros(struct finding *finding, const struct settings *weights)
{
    struct group *group = &finding->group;
    const struct tensor *zeros = take(finding, "weight_zero_point");
    if (!zeros && settings_is_literal(weights, "symmetric", "false"))
        return take_needed(finding, "weight_zero_point");
    if (!zeros)
        return true;
    group->zeros = plane_of(zeros);
    if (zeros->spec.dtype->id != DTYPE_I32 || finding->codes->spec.dtype->id != DTYPE_I32)
        return true;
    /* Packed zeros are unsigned, as the codes are. */
    group->zeros = plane_of_fields(zeros, group->codes.bits);
    group->zeros.by_column = group->zeros.woven = true;
    group->zero = 0;
    return true;
}

static bool add_indices(struct finding *finding, const struct settings *weights)
{
    const struct tensor *indices = take(finding, "weight_g_idx");
    if (indices)
        return set_indices(finding, indices);
    if (settings_is(weights, "actorder", "group") || settings_is(weights, "actorder", "dynamic"))
        return take_needed(finding, "weight_g_idx");
    return true;
}

static bool describe_with(struct finding *finding, const struct settings *weights)
{
    bool is_float = settings_is(weights, "type", "float");
    uint64_t bits, block[2];
    if (!settings_expect(weights, "type", "float int") ||
        !settings_count(weights, "num_bits", &bits) || !read_block(weights, block))
        return false;
    if (bits > 8)
        return settings_refuse(weights, "num_bits");
    bool is_packed = ends_with(finding->codes->name, "_packed");
    bool described = !is_packed ? describe_bytes(finding, is_float, block)
                     : is_float ? describe_packed_floats(finding, weights, block[1])
                                : describe_packed_integers(finding, bits, block);
    if (!described || !add_zeros(finding, weights) || !add_indices(finding, weights))
        return false;
    return name_dense(finding, "weight") && group_fit(&finding->group);
}

static bool decode_alike(const struct group *a, const struct group *b)
{
    return a->codes.bits == b->codes.bits && a->rows == b->rows &&
           min_u64(a->block_rows, a->rows) == min_u64(b->block_rows, b->rows) &&
           min_u64(a->block_columns, a->columns) == min_u64(b->block_columns, b->columns);
}

bool describe_compressed(struct finding *finding)
{
    const struct finding blank = *finding;
    const char *chosen = NULL;
    error_set(EINVAL, "the config has no \"config_groups\" for weights");
    VEC_EACH (weights, &blank.config->weights) {
        struct finding trial = blank;
        if (!describe_with(&trial, &weights->settings)) {
            if (last_error()->code != EINVAL)
                return false;
            continue;
        }
        if (chosen && !decode_alike(&trial.group, &finding->group))
            return FAIL(EINVAL,
                        "stfs cannot tell whether \"%.100s\" or \"%.100s\" of the config is for it",
                        chosen, weights->group);
        trial.group.config_group = chosen ? NULL : weights->group;
        chosen = weights->group;
        *finding = trial;
    }
    return chosen;
}

/* Packed floats need no `weight_shape`, but one that is there must not tell of padding. */
bool refine_compressed(struct finding *finding)
{
    const struct tensor *stated = find_beside(finding, "weight_shape");
    struct finding trial = *finding;
    if (!stated || finding->group.codes.dtype->id != DTYPE_F4)
        return true;
    return read_shape(&trial) && (trial.group.columns == finding->group.columns || misfit(stated));
}

bool write_compressed(const struct writing_weight *weight)
{
    const struct encoding *encoding = &weight->matrix.encoding;
    const struct dtype *bytes = &dtypes[DTYPE_U8];
    const struct dtype *scales =
        encoding->rule == CODES_MXFP4 ? bytes : encoding_scale_dtype(encoding);
    if (!put_rows(weight, "weight_scale", PART_SCALES, scales))
        return false;
    if (encoding->rule == CODES_FP8_ROWS)
        return put_rows(weight, "weight", PART_CODES, &dtypes[DTYPE_F8_E4M3]);
    if (encoding->rule == CODES_INTEGERS)
        return put_rows(weight, "weight_packed", PART_CODES, &dtypes[DTYPE_I32]) &&
               put_part(weight, "weight_shape", PART_SHAPE,
                        (struct spec){&dtypes[DTYPE_I64], (uint64_t[]){2}, 1});
    return put_rows(weight, "weight_packed", PART_CODES, bytes) &&
           (encoding->rule == CODES_MXFP4 ||
            put_part(weight, "weight_global_scale", PART_OUTER_SCALE,
                     (struct spec){&dtypes[DTYPE_F32], (uint64_t[]){1}, 1}));
}

/* Those of one of the `config_groups`. Activations are scaled as they come, or not at all. */
void add_compressed_settings(struct buf *out, struct target_choice choice)
{
    static const struct preset {
        const char *format, *type, *strategy, *scale_dtype;
    } presets[CODE_RULES] = {
        [CODES_FP8_ROWS] = {"float-quantized", "float", "channel"},
        [CODES_INTEGERS] = {"pack-quantized", "int", "group"},
        [CODES_NVFP4] = {"nvfp4-pack-quantized", "float", "tensor_group", "torch.float8_e4m3fn"},
        [CODES_MXFP4] = {"mxfp4-pack-quantized", "float", "group", "torch.uint8"},
    };
    const struct preset *preset = &presets[choice.target->rule];
    json_put_text(out, "format", preset->format);
    json_begin_object(out, "weights");
    json_put_count(out, "num_bits", choice.target->bits);
    json_put_text(out, "type", preset->type);
    json_put_text(out, "strategy", preset->strategy);
    if (choice.group)
        json_put_count(out, "group_size", choice.group);
    if (preset->scale_dtype)
        json_put_text(out, "scale_dtype", preset->scale_dtype);
    json_put_bool(out, "symmetric", true);
    json_put_bool(out, "dynamic", false);
    json_end_object(out);
    json_put_key(out, "input_activations");
    buf_str(out, choice.target->rule != CODES_FP8_ROWS
                     ? "null"
                     : "{\"num_bits\": 8, \"type\": \"float\", \"strategy\": \"token\", "
                       "\"symmetric\": true, \"dynamic\": true}");
}
