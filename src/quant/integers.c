/* The schemes that pack integers into words: GPTQ, AWQ, AutoRound and MLX. */
#include "arch/names.h"
#include "base/json_writer.h"
#include "quant/plane.h"
#include "quant/scheme.h"
#include "quant/target.h"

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

/* The group has the size of its blocks already. */
static bool describe_awq_packing(struct finding *finding)
{
    enum { BITS = 4 };
    struct group *group = &finding->group;
    const uint64_t *stored = finding->codes->spec.shape;
    if (!describe_groups_first(finding, BITS, stored[1] * (WORD_BITS / BITS), stored[0]))
        return false;
    if (group->block_columns != WHOLE_AXIS && group->columns % group->block_columns)
        return misfit(finding->codes);
    group->scheme = "awq";
    group->codes.by_column = true;
    group->codes.order = group->zeros.order = EVENS_FIRST;
    return true;
}

bool describe_awq(struct finding *finding)
{
    return expect(finding->codes, DTYPE_I32, 2) &&
           read_group_size(finding->settings, &finding->group.block_columns) &&
           describe_awq_packing(finding);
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

static bool packs_as(const struct settings *settings, const char *format, const char *alias)
{
    return settings_is(settings, "packing_format", format) ||
           settings_is(settings, "packing_format", alias);
}

bool check_auto_round(const struct settings *settings)
{
    return settings_allow(settings, "data_type", "int") &&
           settings_expect(settings, "packing_format",
                           "auto_round auto_round:gptqmodel auto_round:auto_gptq auto_round:gptq "
                           "auto_round:auto_awq auto_round:awq");
}

/* `extra_config` may give a module other groups, by its name or by a pattern. */
static bool find_auto_round_groups(struct finding *finding, uint64_t inputs)
{
    uint64_t groups = axis_from_end(finding->scales, 1), *size = &finding->group.block_columns;
    if (!read_group_size(finding->settings, size))
        return false;
    if (!settings_has(finding->settings, "extra_config") || !groups)
        return true;
    /* The size of groups that leave a rest does not show, so only the usual ones may. */
    uint64_t even = inputs % groups ? 0 : inputs / groups;
    bool is_usual_size = even && (groups == 1 || !(even & (even - 1)));
    if (!is_usual_size)
        return div_round_up(inputs, *size) == groups ||
               settings_refuse(finding->settings, "extra_config");
    *size = even;
    return true;
}

/* The shape of the zeros tells the width of the codes, whatever `extra_config` says of it. */
bool describe_auto_round(struct finding *finding)
{
    struct group *group = &finding->group;
    const struct settings *settings = finding->settings;
    const struct tensor *zeros = take_needed(finding, "qzeros"), *indices = take(finding, "g_idx");
    const uint64_t *stored = finding->codes->spec.shape;
    if (!zeros || !expect(finding->codes, DTYPE_I32, 2))
        return false;
    if (packs_as(settings, "auto_round:auto_awq", "auto_round:awq"))
        return (!indices || misfit(indices)) && find_auto_round_groups(finding, stored[0]) &&
               describe_awq_packing(finding);
    uint64_t bits = stored[1] ? axis_from_end(zeros, 0) * WORD_BITS / stored[1] : 0;
    if (!is_gptq_width(bits) || stored[0] * WORD_BITS % bits)
        return misfit(zeros);
    if (!find_auto_round_groups(finding, stored[0] * WORD_BITS / bits) ||
        !describe_groups_first(finding, bits, stored[1], stored[0] * WORD_BITS / bits))
        return false;
    group->scheme = "gptq";
    group->codes.woven = true;
    group->zeros.less_one = packs_as(settings, "auto_round:auto_gptq", "auto_round:gptq");
    return !indices || set_indices(finding, indices);
}

/* The modes of MLX whose codes are floats. Each has one width and one size of its groups. */
static const struct mlx_mode {
    const char *name, *scheme;
    enum dtype_id codes, scales;
    uint64_t group;
} mlx_modes[] = {
    {"mxfp4", "mxfp4", DTYPE_F4, DTYPE_F8_E8M0, 32},
    {"mxfp8", "fp8-block", DTYPE_F8_E4M3, DTYPE_F8_E8M0, 32},
    {"nvfp4", "nvfp4", DTYPE_F4, DTYPE_F8_E4M3, 16},
};

static const struct mlx_mode *find_mlx_mode(const struct settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(mlx_modes); i++)
        if (settings_is(settings, "mode", mlx_modes[i].name))
            return &mlx_modes[i];
    return NULL;
}

bool check_mlx(const struct settings *settings)
{
    const struct mlx_mode *mode = find_mlx_mode(settings);
    uint64_t bits, group;
    if (!mode)
        return settings_allow(settings, "mode", "affine");
    if (!settings_count(settings, "bits", &bits) || !settings_count(settings, "group_size", &group))
        return false;
    return (bits == dtypes[mode->codes].bits && group == mode->group) ||
           settings_refuse(settings, "mode");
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
    uint64_t row_bits = axis_from_end(finding->codes, 0) * WORD_BITS;
    if (finding->codes->spec.dtype->id != DTYPE_U32 || row_bits % (bits * group->block_columns))
        return misfit(finding->codes);
    const struct mlx_mode *mode = find_mlx_mode(settings);
    group->scheme = mode ? mode->scheme : "mlx-affine";
    group->codes = plane_of_fields(finding->codes, bits);
    group->scales = plane_of(finding->scales);
    group->block_rows = 1;
    if (!set_shape_by_codes(finding, row_bits / bits))
        return false;
    if (mode) {
        group->codes.dtype = &dtypes[mode->codes];
        group->scales.dtype = &dtypes[mode->scales];
        return finding->scales->spec.dtype->id == DTYPE_U8 || misfit(finding->scales);
    }
    const struct tensor *biases = take_needed(finding, "biases");
    if (biases)
        group->biases = plane_of(biases);
    return biases;
}

/* mlx-lm puts this prefix on a GPT-2 whose weights it has turned, and wants them to stay so. */
bool refine_mlx(struct finding *finding)
{
    finding->makes_linear = !starts_with(finding->stem, "model.h.");
    return true;
}

bool write_mlx(const struct writing_weight *weight)
{
    const struct dtype *dtype = weight->matrix.encoding.dtype;
    return put_rows(weight, "weight", PART_CODES, &dtypes[DTYPE_U32]) &&
           put_rows(weight, "scales", PART_SCALES, dtype) &&
           put_rows(weight, "biases", PART_BIASES, dtype);
}

void add_mlx_settings(struct buf *out, struct target_choice choice)
{
    json_put_count(out, "group_size", choice.group);
    json_put_count(out, "bits", choice.target->bits);
    json_put_text(out, "mode", "affine");
}
