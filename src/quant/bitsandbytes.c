/* The schemes of bitsandbytes, which its tensors alone describe. */
#include "base/json_writer.h"
#include "quant/keys.h"
#include "quant/scheme.h"
#include "quant/target.h"

enum { RANK_LIMIT = 8 };

static bool read_offset(const struct settings *state, float *offset)
{
    char text[64] = "", *end;
    struct json_span value = settings_get(state, "nested_offset");
    if (value.at && value.length < sizeof text)
        memcpy(text, value.at, value.length);
    *offset = (float)strtod(text, &end);
    return end != text || settings_refuse(state, "nested_offset");
}

/* With double quantisation the scales are codes in their turn. */
static bool describe_nested(struct finding *finding, const struct settings *state)
{
    struct group *group = &finding->group;
    struct outer_scales *outer = &group->outer;
    outer->tensor = take_needed(finding, ".nested_absmax");
    outer->codebook = outer->tensor ? take_needed(finding, ".nested_quant_map") : NULL;
    if (!outer->codebook || !settings_count(state, "nested_blocksize", &outer->block) ||
        !read_offset(state, &outer->offset))
        return false;
    return expect(finding->scales, DTYPE_U8, 1) && expect_floats(outer->codebook, 256) &&
           expect_floats(outer->tensor, div_round_up(group_blocks_across(group), outer->block));
}

static bool read_state(struct finding *finding, struct settings *state)
{
    const struct tensor *nf4 = take(finding, ".quant_state.bitsandbytes__nf4");
    const struct tensor *stored = nf4 ? nf4 : take(finding, ".quant_state.bitsandbytes__fp4");
    finding->group.scheme = nf4 ? "bnb-nf4" : "bnb-fp4";
    if (!stored)
        return FAIL(EINVAL, "it has no quant_state of bitsandbytes for NF4 or FP4");
    return read_settings_in(stored, state) &&
           settings_expect(state, "quant_type", nf4 ? "nf4" : "fp4");
}

/* Blocks run over the flattened tensor, whose packed bytes may be labelled with any dtype. */
bool describe_bnb_4bit(struct finding *finding)
{
    struct group *group = &finding->group;
    AUTO_SETTINGS struct settings state = {0};
    uint64_t shape[RANK_LIMIT];
    size_t rank;
    if (!read_state(finding, &state) || !settings_count(&state, "blocksize", &group->block_columns))
        return false;
    if (!settings_counts(&state, "shape", shape, RANK_LIMIT, &rank) ||
        !set_shape(finding, shape, rank))
        return false;
    group->columns = spec_count(&group->spec);
    group->matrices = group->rows = 1;
    group->is_refolded = true;
    group->codes = plane_of_fields(finding->codes, 4);
    group->codes.order = HIGH_FIRST;
    group->scales = plane_of(finding->scales);
    group->codebook = take_needed(finding, ".quant_map");
    if (!group->codebook || !expect_floats(group->codebook, 16))
        return false;
    return !settings_has(&state, "nested_blocksize") || describe_nested(finding, &state);
}

bool refine_bnb_4bit(struct finding *finding)
{
    AUTO_SETTINGS struct settings state = {0};
    return read_state(finding, &state) && keys_check(&state, BNB_STATE);
}

bool describe_bnb_int8(struct finding *finding)
{
    const struct tensor *format = take(finding, "weight_format");
    uint8_t layout = 0;
    if (format && format->size != sizeof layout)
        return misfit(format);
    if (format && !tensor_read(format, &layout, sizeof layout, 0))
        return false;
    if (layout)
        return FAIL(EINVAL, "stfs does not know the layout of bitsandbytes with weight_format %u",
                    layout);
    finding->group.scheme = "bnb-int8";
    finding->group.factor = (float)(1.0 / 127);
    return expect(finding->codes, DTYPE_I8, 2) &&
           expect_floats(finding->scales, finding->codes->spec.shape[0]) &&
           describe_scaled_rows(finding);
}

bool write_bnb_4bit(const struct writing_weight *weight)
{
    const struct coded_matrix *matrix = &weight->matrix;
    const struct dtype *floats = &dtypes[DTYPE_F32];
    uint64_t count = matrix->rows * matrix->columns;
    uint64_t codes[] = {div_round_up(count, 2), 1};
    uint64_t scales = div_round_up(count, matrix->encoding.group);
    AUTO_BUF struct buf state = {0};
    buf_printf(&state,
               "{\"quant_type\": \"nf4\", \"blocksize\": %u, \"dtype\": \"%s\", "
               "\"shape\": [%" PRIu64 ", %" PRIu64 "]}",
               matrix->encoding.group, matrix->encoding.dtype->alias, matrix->rows,
               matrix->columns);
    return put_part(weight, "weight", PART_CODES, (struct spec){&dtypes[DTYPE_U8], codes, 2}) &&
           put_part(weight, "weight.absmax", PART_SCALES, (struct spec){floats, &scales, 1}) &&
           put_part(weight, "weight.quant_map", PART_CODEBOOK,
                    (struct spec){floats, (uint64_t[]){NF4_CODES}, 1}) &&
           put_text(weight, "weight.quant_state.bitsandbytes__nf4", &state);
}

void add_bnb_settings(struct buf *out, struct target_choice choice)
{
    json_put_text(out, "quant_method", "bitsandbytes");
    json_put_bool(out, "load_in_4bit", true);
    json_put_text(out, "bnb_4bit_quant_type", "nf4");
    json_put_text(out, "bnb_4bit_compute_dtype", choice.dtype->alias);
    json_put_bool(out, "bnb_4bit_use_double_quant", false);
    json_put_text(out, "bnb_4bit_quant_storage", "uint8");
}
