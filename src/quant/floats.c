/* The schemes whose codes are small floats: FP8, gpt-oss, ModelOpt and ComfyUI. */
#include "quant/keys.h"
#include "quant/padding.h"
#include "quant/plane.h"
#include "quant/scheme.h"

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

bool check_fp8(const struct settings *settings)
{
    return settings_allow(settings, "weight_scale_semantics", "inverse");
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
    return settings_expect(settings, "quant_algo",
                           "FP8 FP8_PER_CHANNEL_PER_TOKEN NVFP4 W4A16_NVFP4");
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

bool describe_modelopt(struct finding *finding)
{
    if (finding->codes->spec.dtype->id != DTYPE_U8)
        return describe_fp8_rows(finding);
    finding->group.scheme = "nvfp4";
    return describe_nvfp4(finding, "weight_scale_2");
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
        !settings_expect(&layer, "format", "float8_e4m3fn float8_e5m2 nvfp4"))
        return false;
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
