/* The schemes that pack integers into words: GPTQ, AWQ and MLX. */
#include "arch/names.h"
#include "quant/plane.h"
#include "quant/scheme.h"

enum { WORD_BITS = 32 };

/* Makers have renamed some of their keys. */
static const char *either_key(const struct settings *settings, const char *key, const char *other)
{
    return settings_has(settings, key) || !settings_has(settings, other) ? key : other;
}

static bool read_group_size(const struct settings *settings, uint64_t *size)
{
    const char *key = either_key(settings, "group_size", "q_group_size");
    *size = WHOLE_AXIS;
    return settings_is_literal(settings, key, "-1") || settings_count(settings, key, size);
}

static bool is_gptq_width(uint64_t bits)
{
    return bits == 2 || bits == 3 || bits == 4 || bits == 8;
}

static const char *gptq_format_key(const struct settings *settings)
{
    return either_key(settings, "checkpoint_format", "format");
}

bool is_gptq_v2(const struct settings *settings)
{
    return settings_is(settings, gptq_format_key(settings), "gptq_v2");
}

bool check_gptq(const struct settings *settings)
{
    static const char *const unknown[] = {"is_marlin_format", "rotation", "adapter"};
    uint64_t bits;
    if (!settings_allow(settings, gptq_format_key(settings), "gptq gptq_v2"))
        return false;
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        if (settings_has(settings, unknown[i]))
            return settings_refuse(settings, unknown[i]);
    if (!settings_count(settings, "bits", &bits))
        return false;
    return is_gptq_width(bits) || settings_refuse(settings, "bits");
}

/* GPTQ and AWQ store their scales and zeros as [groups, outputs]. */
static bool describe_groups_first(struct finding *finding, uint64_t bits, uint64_t outputs,
                                  uint64_t inputs)
{
    struct group *group = &finding->group;
    const struct tensor *zeros = take_needed(finding, "qzeros");
    if (!zeros || !expect(zeros, DTYPE_I32, 2))
        return false;
    group->codes = plane_of_fields(finding->codes, bits);
    group->zeros = plane_of_fields(zeros, bits);
    group->scales = plane_of(finding->scales);
    group->zeros.by_column = group->scales.by_column = true;
    group->block_rows = 1;
    return name_dense(finding, "weight") && set_shape(finding, (uint64_t[]){outputs, inputs}, 2);
}

/* `dynamic` overrides settings by Python's regular expressions, but the shapes tell the outcome. */
static bool infer_overrides(struct finding *finding, const struct tensor *indices, uint64_t *bits)
{
    uint64_t inputs = spec_count(&indices->spec), groups = axis_from_end(finding->scales, 1);
    if (!inputs || !groups)
        return misfit(inputs ? finding->scales : indices);
    *bits = finding->codes->spec.shape[0] * WORD_BITS / inputs;
    /* Only the number of groups matters, since the indices say which columns each has. */
    finding->group.block_columns = div_round_up(inputs, groups);
    return is_gptq_width(*bits) || misfit(finding->codes);
}

bool describe_gptq(struct finding *finding)
{
    struct group *group = &finding->group;
    const struct settings *settings = finding->settings;
    const struct tensor *indices = take(finding, "g_idx");
    bool has_overrides = settings_has(settings, "dynamic");
    uint64_t bits;
    if (!expect(finding->codes, DTYPE_I32, 2) || !settings_count(settings, "bits", &bits) ||
        !read_group_size(settings, &group->block_columns))
        return false;
    /* Nothing in the files tells that such a weight is packed the other way round. */
    if (name_is(finding->stem, IS_EMBEDDING_MODULE))
        return FAIL(EINVAL, "stfs does not know the layout of an embedding in GPTQ");
    if (!indices && (has_overrides || settings_has(settings, "desc_act")))
        return take_needed(finding, "g_idx");
    if (has_overrides && !infer_overrides(finding, indices, &bits))
        return false;
    const uint64_t *stored = finding->codes->spec.shape;
    if (stored[0] * WORD_BITS % bits)
        return misfit(finding->codes);
    if (!describe_groups_first(finding, bits, stored[1], stored[0] * WORD_BITS / bits))
        return false;
    group->scheme = "gptq";
    group->codes.woven = true;
    group->zeros.less_one = !is_gptq_v2(settings);
    return !indices || set_indices(finding, indices);
}

static bool are_all_zeros_at(const struct group *group, const struct plane *zeros, float point,
                             bool *are_all)
{
    enum { AT_ONCE = 1 << 12 };
    *are_all = true;
    for (uint64_t block = 0; *are_all && block < group_blocks_across(group); block++) {
        for (uint64_t row = 0; *are_all && row < group->rows; row += AT_ONCE) {
            struct rect rect = {0, row, block, (size_t)min_u64(group->rows - row, AT_ONCE), 1};
            AUTO_FREE float *values = plane_read_values(zeros, rect);
            if (!values)
                return false;
            for (size_t i = 0; i < rect.rows; i++)
                *are_all &= values[i] == point;
        }
    }
    return true;
}

/* A symmetric weight has one zero point, so its zeros tell which version really stored them. */
bool refine_gptq(struct finding *finding)
{
    struct group *group = &finding->group;
    struct plane other = group->zeros;
    bool is_other_version;
    if (!finding->thorough || !settings_is_literal(finding->settings, "sym", "true"))
        return true;
    other.less_one = !other.less_one;
    if (!are_all_zeros_at(group, &other, (float)(1U << (other.bits - 1)), &is_other_version))
        return false;
    if (is_other_version)
        group->zeros = other;
    return true;
}

bool check_awq(const struct settings *settings)
{
    const char *bits_key = either_key(settings, "bits", "w_bit");
    if (!settings_allow(settings, "version", "gemm") ||
        !settings_allow(settings, "format", "gemm") ||
        !settings_allow(settings, "checkpoint_format", "gemm"))
        return false;
    if (settings_is(settings, "backend", "llm-awq"))
        return settings_refuse(settings, "backend");
    return settings_is_literal(settings, bits_key, "4") || settings_refuse(settings, bits_key);
}

bool describe_awq(struct finding *finding)
{
    enum { BITS = 4 };
    struct group *group = &finding->group;
    const uint64_t *stored = finding->codes->spec.shape;
    if (!expect(finding->codes, DTYPE_I32, 2) ||
        !read_group_size(finding->settings, &group->block_columns) ||
        !describe_groups_first(finding, BITS, stored[1] * (WORD_BITS / BITS), stored[0]))
        return false;
    if (group->block_columns != WHOLE_AXIS && group->columns % group->block_columns)
        return misfit(finding->codes);
    group->scheme = "awq";
    group->codes.by_column = true;
    group->codes.order = group->zeros.order = EVENS_FIRST;
    return true;
}

/* Only a quantised model divides its activations by these factors, so the dense weight must. */
bool refine_awq(struct finding *finding)
{
    const struct named_spec *weight =
        &finding->roles[model_position(finding->model, finding->codes)];
    for (const struct named_spec *scale = weight->scales; scale; scale = scale->next) {
        if (starts_with(scale->name, finding->stem))
            continue;
        finding->group.divisors = &finding->model->tensors.items[scale - finding->roles];
        finding->taken[scale - finding->roles] = true;
        return expect_floats(finding->group.divisors, finding->group.columns);
    }
    return true;
}

bool check_mlx(const struct settings *settings)
{
    return settings_allow(settings, "mode", "affine");
}

/* The shapes give only the product of the width and the group size. */
bool describe_mlx(struct finding *finding)
{
    struct group *group = &finding->group;
    AUTO_SETTINGS struct settings own = {0};
    const char *module = module_name(finding);
    if (!module)
        return false;
    struct json_span override = settings_get(finding->settings, module);
    bool is_overridden = override.at && *override.at == '{';
    const struct settings *settings = is_overridden ? &own : finding->settings;
    uint64_t bits;
    if (is_overridden && !(settings_read(&own, override) && check_mlx(&own)))
        return false;
    if (!settings_count(settings, "bits", &bits) ||
        !settings_count(settings, "group_size", &group->block_columns))
        return false;
    if (bits < 2 || bits == 7 || bits > 8)
        return settings_refuse(settings, "bits");
    const struct tensor *biases = take_needed(finding, "biases");
    if (!biases)
        return false;
    uint64_t row_bits = axis_from_end(finding->codes, 0) * WORD_BITS;
    if (finding->codes->spec.dtype->id != DTYPE_U32 || row_bits % (bits * group->block_columns))
        return misfit(finding->codes);
    group->scheme = "mlx-affine";
    group->codes = plane_of_fields(finding->codes, bits);
    group->scales = plane_of(finding->scales);
    group->biases = plane_of(biases);
    group->block_rows = 1;
    return set_shape_by_codes(finding, row_bits / bits);
}

/* mlx-lm puts this prefix on a GPT-2 whose weights it has turned, and wants them to stay so. */
bool refine_mlx(struct finding *finding)
{
    finding->makes_linear = !starts_with(finding->stem, "model.h.");
    return true;
}
