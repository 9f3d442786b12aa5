/* The schemes whose codes are small floats: FP8, gpt-oss, ModelOpt and ComfyUI. */
#include "base/json_writer.h"
#include "quant/keys.h"
#include "quant/padding.h"
#include "quant/plane.h"
#include "quant/scheme.h"
#include "quant/target.h"

enum { MX_BLOCK = 32 };

static bool describe_fp8_rows(struct finding *finding)
{
    finding->group.scheme = "fp8";
    if (finding->codes->spec.dtype->kind != KIND_FLOAT)
        return misfit(finding->codes);
    return describe_scaled_rows(finding);
}

static bool has_fp4_experts(const struct quant_config *config)
{
    return settings_is(&config->model, "expert_dtype", "fp4") ||
           settings_is(&config->text_model, "expert_dtype", "fp4") ||
           settings_is(&config->settings, "expert_dtype", "fp4");
}

bool has_inverse_scales(const struct settings *settings)
{
    return settings_has(settings, "weight_scale_semantics") ||
           settings_has(settings, "weight_scale_method");
}

/* ModelOpt keeps the method of an FP8 model whose experts it has made NVFP4. */
static bool has_modelopt_layers(const struct settings *settings)
{
    return settings_has(settings, "quant_algo");
}

bool check_fp8(const struct settings *settings)
{
    if (has_modelopt_layers(settings) && !check_modelopt(settings))
        return false;
    return settings_allow(settings, "moe_quant_algo", "NVFP4 W4A16_NVFP4") &&
           settings_allow(settings, "weight_scale_semantics", "inverse");
}

bool check_mistral(const struct settings *settings)
{
    return settings_expect(settings, "qformat_weight", "fp8_e4m3");
}

static bool read_block_size(const struct settings *settings, uint64_t block[static 2])
{
    size_t axes;
    if (settings_has(settings, "block_size_out"))
        return settings_count(settings, "block_size_out", &block[0]) &&
               settings_count(settings, "block_size_in", &block[1]);
    return settings_counts(settings, "weight_block_size", block, 2, &axes) &&
           (axes == 2 || settings_refuse(settings, "weight_block_size"));
}

/* The size of a block comes from the config alone, since a ragged grid does not tell it. */
bool describe_fp8(struct finding *finding)
{
    const struct settings *settings = finding->settings;
    uint64_t block[2] = {1, MX_BLOCK};
    if (finding->codes->spec.dtype->id == DTYPE_U8 && has_modelopt_layers(settings))
        return describe_modelopt(finding);
    if (finding->codes->spec.dtype->id == DTYPE_I8 && has_fp4_experts(finding->config)) {
        finding->group.scheme = "mxfp4";
        return describe_fp4(finding, MX_BLOCK);
    }
    bool has_size =
        settings_has(settings, "weight_block_size") || settings_has(settings, "block_size_out");
    bool has_blocks = has_size || settings_is(settings, "quant_method", "mxfp8");
    if (!has_blocks || spec_count(&finding->scales->spec) == 1) {
        if (describe_fp8_rows(finding))
            return true;
        if (!has_blocks && axis_from_end(finding->scales, 0) > 1)
            error_append("scales by block need the config.json that gives \"weight_block_size\"");
        return false;
    }
    if (has_size && !read_block_size(settings, block))
        return false;
    if (finding->codes->spec.dtype->kind != KIND_FLOAT)
        return misfit(finding->codes);
    finding->group.scheme = "fp8-block";
    return describe_scaled_blocks(finding, block[0], block[1]);
}

/* GPTQModel divides by the tensor that others multiply by, and only its config says so. */
bool refine_fp8(struct finding *finding)
{
    const struct tensor *scales = finding->scales;
    if (finding->group.outer.tensor)
        return refine_modelopt(finding);
    finding->group.divides = finding->makes_linear = has_inverse_scales(finding->settings);
    if (finding->config->method || !ends_with(scales->name, "_scale_inv"))
        return true;
    /* A factor this large would stand for weights of several hundred. */
    AUTO_FREE float *first =
        plane_read_values(&finding->group.scales, (struct rect){0, 0, 0, 1, 1});
    if (first && *first > 1)
        return FAIL(EINVAL,
                    "\"%.300s\" may be meant to divide or to multiply; put the model's config.json "
                    "beside it",
                    scales->name);
    return first;
}

bool write_fp8_blocks(const struct writing_weight *weight)
{
    const struct coded_matrix *matrix = &weight->matrix;
    uint64_t grid[] = {matrix->rows / matrix->encoding.group,
                       matrix->columns / matrix->encoding.group};
    return put_rows(weight, "weight", PART_CODES, &dtypes[DTYPE_F8_E4M3]) &&
           put_part(weight, "weight_scale_inv", PART_SCALES,
                    (struct spec){&dtypes[DTYPE_F32], grid, 2});
}

void add_fp8_settings(struct buf *out, struct target_choice choice)
{
    json_put_text(out, "quant_method", "fp8");
    json_put_text(out, "fmt", "e4m3");
    json_put_text(out, "activation_scheme", "dynamic");
    json_put_counts(out, "weight_block_size", (uint64_t[]){choice.group, choice.group}, 2);
}

/* The codes are [experts, outputs, inputs / 32, 16], and the dense model has the inputs first. */
bool describe_gpt_oss(struct finding *finding)
{
    struct group *group = &finding->group;
    const uint64_t *stored = finding->codes->spec.shape;
    if (!expect(finding->codes, DTYPE_U8, 4) || !expect(finding->scales, DTYPE_U8, 3))
        return false;
    if (stored[3] != MX_BLOCK / 2)
        return misfit(finding->codes);
    group->scheme = "mxfp4";
    group->codes = (struct plane){finding->codes, &dtypes[DTYPE_F4], 4, .by_column = true};
    group->scales = plane_of_scales(finding->scales);
    group->scales.by_column = true;
    group->block_rows = MX_BLOCK;
    group->block_columns = 1;
    return name_dense(finding, "") &&
           set_shape(finding, (uint64_t[]){stored[0], stored[2] * MX_BLOCK, stored[1]}, 3);
}

static bool check_modelopt_algorithm(const struct settings *settings)
{
    if (settings_is(settings, "quant_algo", "NVFP4_AWQ"))
        return true;
    if (settings_has(settings, "pre_quant_scale"))
        return settings_refuse(settings, "pre_quant_scale");
    return settings_expect(settings, "quant_algo",
                           "FP8 FP8_PER_CHANNEL_PER_TOKEN MXFP8 NVFP4 W4A16_NVFP4");
}

bool check_modelopt(const struct settings *settings)
{
    AUTO_SETTINGS struct settings layers = {0};
    if (!settings_is(settings, "quant_algo", "MIXED_PRECISION"))
        return check_modelopt_algorithm(settings);
    if (!settings_read(&layers, settings_get(settings, "quantized_layers")))
        return false;
    VEC_EACH (entry, &layers.entries) {
        AUTO_SETTINGS struct settings layer = {0};
        if (!settings_read(&layer, entry->value) || !check_modelopt_algorithm(&layer))
            return false;
    }
    return true;
}

/* Such a layer multiplies its input by these factors, unless they went into the layer before it. */
static bool add_awq_factors(struct finding *finding)
{
    struct group *group = &finding->group;
    bool may_have_them = settings_is(finding->settings, "quant_algo", "NVFP4_AWQ") ||
                         settings_is(finding->settings, "quant_algo", "MIXED_PRECISION");
    if (!may_have_them || !find_beside(finding, "pre_quant_scale"))
        return true;
    group->divisors = take(finding, "pre_quant_scale");
    group->divisors_multiply = true;
    return expect_floats(group->divisors, group->columns);
}

bool describe_modelopt(struct finding *finding)
{
    if (finding->codes->spec.dtype->id == DTYPE_U8) {
        finding->group.scheme = "nvfp4";
        return describe_nvfp4(finding, "weight_scale_2") && add_awq_factors(finding);
    }
    if (finding->scales->spec.dtype->bits != 8 || finding->codes->spec.dtype->kind != KIND_FLOAT)
        return describe_fp8_rows(finding);
    finding->group.scheme = "fp8-block";
    return describe_scaled_blocks(finding, 1, MX_BLOCK);
}

/* It puts its settings in the header whenever it has padded or tiled, but does not say which. */
static bool refuse_post_processed(void)
{
    return FAIL(EINVAL, "ModelOpt has post-processed this NVFP4, and the files do not tell whether "
                        "its scales are tiled or its weights padded; use an export without "
                        "post-processing");
}

bool refine_modelopt(struct finding *finding)
{
    bool is_in_header = finding->config->is_in_header;
    finding->makes_linear = true;
    VEC_EACH (place, &finding->config->others)
        is_in_header |= place->is_in_header;
    return !is_in_header || finding->group.codes.bits == 8 || refuse_post_processed();
}

static bool read_comfy_layer(struct finding *finding, struct settings *layer)
{
    const struct tensor *marker = take(finding, "comfy_quant");
    if (marker)
        return read_settings_in(marker, layer);
    const char *module = module_name(finding);
    if (!module)
        return false;
    struct json_span entry = settings_get(finding->settings, module);
    if (!entry.at)
        return FAIL(EINVAL, "ComfyUI's markers do not give its format");
    return settings_read(layer, entry);
}

bool describe_comfy(struct finding *finding)
{
    struct group *group = &finding->group;
    AUTO_SETTINGS struct settings layer = {0};
    if (!read_comfy_layer(finding, &layer) ||
        !settings_expect(&layer, "format", "float8_e4m3fn float8_e5m2 int8_tensorwise nvfp4"))
        return false;
    if (settings_is(&layer, "format", "int8_tensorwise")) {
        group->scheme = "int8";
        return (finding->codes->spec.dtype->id == DTYPE_I8 || misfit(finding->codes)) &&
               describe_scaled_rows(finding);
    }
    if (!settings_is(&layer, "format", "nvfp4"))
        return describe_fp8_rows(finding);
    if (!describe_nvfp4(finding, "weight_scale_2"))
        return false;
    group->scheme = "nvfp4";
    group->codes.order = HIGH_FIRST;
    group->scales.tiled = true;
    return group->scales.bits == 8 || misfit(finding->scales);
}

bool refine_comfy(struct finding *finding)
{
    AUTO_SETTINGS struct settings layer = {0};
    if (!read_comfy_layer(finding, &layer) || !keys_check(&layer, COMFY_LAYER))
        return false;
    if (finding->group.codes.bits == 8)
        return true;
    /* ModelOpt writes ComfyUI's markers too, but keeps its own order of the codes. */
    VEC_EACH (place, &finding->config->others)
        if (place->method && str_eq(place->method, "modelopt"))
            return refuse_post_processed();
    return padding_cut(finding, &layer);
}

static bool write_comfy_nvfp4(const struct writing_weight *weight, struct buf *marker)
{
    const struct coded_matrix *matrix = &weight->matrix;
    uint64_t across = div_round_up(matrix->columns, COMFY_PADDING);
    uint64_t codes[] = {div_round_up(matrix->rows, COMFY_PADDING) * COMFY_PADDING,
                        across * COMFY_PADDING / 2};
    uint64_t scales[] = {div_round_up(matrix->rows, COMFY_TILE_ROWS) * COMFY_TILE_ROWS,
                         div_round_up(across, COMFY_TILE_COLUMNS) * COMFY_TILE_COLUMNS};
    const struct model *model = weight->model;
    bool has_zero_row, has_zero_column;
    if (!put_part(weight, "weight", PART_CODES, (struct spec){&dtypes[DTYPE_U8], codes, 2}) ||
        !padding_find(model_find(model, weight->dense->name), &has_zero_row, &has_zero_column))
        return false;
    json_put_text(marker, "format", "nvfp4");
    /* ComfyUI has the shape from its own model, but any other reader would have to guess. */
    if (has_zero_row || has_zero_column)
        json_put_counts(marker, "orig_shape", weight->dense->spec.shape, 2);
    return put_part(weight, "weight_scale", PART_SCALES,
                    (struct spec){&dtypes[DTYPE_F8_E4M3], scales, 2}) &&
           put_part(weight, "weight_scale_2", PART_OUTER_SCALE, (struct spec){&dtypes[DTYPE_F32]});
}

static bool write_comfy_fp8(const struct writing_weight *weight, struct buf *marker)
{
    json_put_text(marker, "format", "float8_e4m3fn");
    return put_rows(weight, "weight", PART_CODES, &dtypes[DTYPE_F8_E4M3]) &&
           put_part(weight, "weight_scale", PART_OUTER_SCALE, (struct spec){&dtypes[DTYPE_F32]});
}

bool write_comfy(const struct writing_weight *weight)
{
    AUTO_BUF struct buf marker = {0};
    json_begin_object(&marker, NULL);
    if (!(weight->matrix.encoding.bits == 8 ? write_comfy_fp8 : write_comfy_nvfp4)(weight, &marker))
        return false;
    json_end_object(&marker);
    return put_text(weight, "comfy_quant", &marker);
}
