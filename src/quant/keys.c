#include "quant/keys.h"

/* Which modules are quantised, who did it, and what happens to the key-value cache. */
#define ANY_METHOD                                                                           \
    " quant_method modules_to_convert modules_to_not_convert ignore ignored_layers"          \
    " exclude_modules lm_head dequantize producer provider meta transformers_version"        \
    " kv_cache_scheme kv_cache_quant_algo kv_cache_quantized_layers kv_cache_schema_version" \
    " kv_cache_deployment_supported "

/* The shapes are held against the widths. The rest steered the search for the codes. */
#define INTEGER_MODULE                                                                         \
    " bits group_size q_group_size sym desc_act act_group_aware static_groups true_sequential" \
    " damp_percent damp_auto_increment mse gptaq foem hessian fallback data_type act_bits"     \
    " act_data_type act_group_size act_sym act_dynamic scale_dtype "

/* What transformers, AutoGPTQ and GPTQModel note of the calibration and of their kernels. */
#define INTEGER_MODEL                                                                            \
    " format checkpoint_format method dynamic pack_dtype pack_impl activation dataset tokenizer" \
    " batch_size pad_token_id model_seqlen block_name_to_quantize cache_block_outputs"           \
    " module_name_preceding_first_block modules_in_block_to_quantize model_name_or_path"         \
    " model_file_base_name backend max_input_length use_cuda_fp16 use_exllama disable_exllama"   \
    " exllama_config "

/* AutoRound exports both integer formats, with the settings of its tuning. */
#define AUTO_ROUND                                                                         \
    " autoround_version amp iters lr minmax_lr nsamples seqlen gradient_accumulate_steps"  \
    " enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input low_gpu_mem_usage" \
    " quant_block_list to_quant_block_names supported_types static_attention_dtype"        \
    " static_kv_dtype static_attention_granularity static_kv_granularity "

#define INTEGERS ANY_METHOD INTEGER_MODULE INTEGER_MODEL AUTO_ROUND

#define MODELOPT_LAYER " quant_algo group_size !has_zero_point pre_quant_scale "

#define FP8                                                                                  \
    ANY_METHOD " weight_block_size fmt scale_fmt expert_dtype store_dtype activation_scheme" \
               " activation_scale_ub weight_per_tensor act_per_tensor"                       \
               " is_checkpoint_fp8_serialized "

/*
 * `path` leads from the settings to the object that has the keys, with * for every member. Each key
 * stands between spaces. One behind a ! is harmless only while it is false.
 */
static const struct known {
    const char *kind, *path, *keys;
} table[] = {
    {"fp8", "",
     FP8 "weight_scale_semantics weight_scale_method bits group_size desc_act sym method format"
         " checkpoint_format pack_dtype dynamic quant_algo moe_quant_algo quantized_layers"
         " config_groups "},
    {"fp8", "quantized_layers/*/", MODELOPT_LAYER},
    {"fp8", "dynamic/*/", " "},
    {"fbgemm_fp8", "", FP8},
    {"mxfp8", "", FP8},
    {"mxfp4", "", ANY_METHOD},
    {"mistral", "",
     " qformat_weight qscheme_weight qscheme_act qdynamic_act block_size_out block_size_in "},
    {"gptq", "", INTEGERS "!is_marlin_format !rotation !adapter "},
    {"gptq", "dynamic/*/", INTEGER_MODULE},
    {"awq", "", INTEGERS "w_bit version zero_point do_fuse fuse_max_seq_len modules_to_fuse "},
    {"awq", "dynamic/*/", INTEGER_MODULE},
    {"auto-round", "", INTEGERS "packing_format extra_config "},
    {"auto-round", "extra_config/*/", INTEGER_MODULE},
    {"modelopt", "",
     ANY_METHOD "quant_algo quant_library group_size config_groups quantized_layers"
                " !has_zero_point pre_quant_scale "},
    {"modelopt", "quantized_layers/*/", MODELOPT_LAYER},
    {"compressed-tensors", "",
     ANY_METHOD "config_groups format version quantization_status global_compression_ratio"
                " sparsity_config run_compressed use_optimized_inference "},
    {"compressed-tensors", "config_groups/*/",
     " targets weights input_activations output_activations format "},
    {"compressed-tensors", "config_groups/*/weights/",
     " num_bits type symmetric strategy group_size block_structure dynamic actorder scale_dtype"
     " zp_dtype observer observer_kwargs "},
    {"bitsandbytes", "",
     ANY_METHOD "load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit bnb_4bit_compute_dtype"
                " bnb_4bit_quant_storage bnb_4bit_quant_type bnb_4bit_use_double_quant"
                " llm_int8_enable_fp32_cpu_offload llm_int8_has_fp16_weight llm_int8_skip_modules"
                " llm_int8_threshold "},
    {BNB_STATE, "",
     " quant_type blocksize dtype shape nested_blocksize nested_dtype nested_offset "},
    {"mlx", "", ANY_METHOD "bits group_size mode skip_vision "},
    {"mlx", "*/", " bits group_size mode "},
    {COMFY_LAYER, "",
     " format full_precision_matrix_mult group_size orig_dtype orig_shape per_row"
     " !convrot convrot_groupsize "},
    {COMFY_METADATA_KEY, "", " format_version layers "},
};

static bool is_listed(const char *keys, const char *key, char before)
{
    size_t length = strlen(key);
    if (!length || strpbrk(key, " !"))
        return false;
    for (const char *at = keys; (at = strstr(at, key)); at++)
        if (at[-1] == before && at[length] == ' ')
            return true;
    return false;
}

/* MLX lists modules among its settings, each with settings of its own or just a yes or a no. */
static bool names_mlx_module(const struct known *known, const char *key, struct json_span value)
{
    if (!str_eq(known->kind, "mlx") || *known->path)
        return false;
    bool is_path = strchr(key, '.') || str_eq(key, "lm_head");
    return *value.at == '{' || *value.at == 'f' || (*value.at == 't' && is_path);
}

static bool is_harmless(const struct settings *settings, const struct known *known, const char *key)
{
    struct json_span value = settings_get(settings, key);
    if (!value.at || is_listed(known->keys, key, ' ') || names_mlx_module(known, key, value))
        return true;
    /* An unknown key that is false may switch off what stfs counts on. */
    return *value.at == 'f' ? is_listed(known->keys, key, '!') : !settings_has(settings, key);
}

static bool check_below(const struct settings *settings, const struct known *known,
                        const char *path)
{
    size_t length = strcspn(path, "/");
    VEC_EACH (entry, &settings->entries) {
        if (!*path && !is_harmless(settings, known, entry->key)) {
            settings_refuse(settings, entry->key);
            return FAIL_HINT("if that does not change the weights, take it out of a copy");
        }
        bool is_on_path =
            *path == '*' || (strlen(entry->key) == length && !strncmp(entry->key, path, length));
        if (!*path || !is_on_path || *entry->value.at != '{')
            continue;
        AUTO_SETTINGS struct settings inner = {0};
        if (!settings_read(&inner, entry->value) || !check_below(&inner, known, path + length + 1))
            return false;
    }
    return true;
}

bool keys_check(const struct settings *settings, const char *kind)
{
    for (const struct known *known = table; known < table + COUNT_OF(table); known++)
        if (str_eq(known->kind, kind) && !check_below(settings, known, known->path))
            return false;
    return true;
}

static bool check_comfy_entry(const char *text)
{
    AUTO_SETTINGS struct settings whole = {0};
    if (!settings_read(&whole, (struct json_span){text, strlen(text)}) ||
        !keys_check(&whole, COMFY_METADATA_KEY))
        return FAIL_IN(COMFY_METADATA_KEY);
    return settings_allow(&whole, "format_version", "1.0");
}

/* Settings of the model's own method have been checked, and ModelOpt's are judged by the weight. */
static bool are_header_settings_known(const struct quant_config *config)
{
    VEC_EACH (place, &config->others)
        if (place->is_in_header && place->method)
            return str_eq(place->method, config->method) ||
                   (str_eq(place->method, "modelopt") && str_eq(config->method, "comfy"));
    return config->is_in_header;
}

static bool check_entry(const struct quant_config *config, const struct model *model,
                        const struct pair *pair)
{
    /* Plain text, such as the name of whoever quantised it, steers no loader. */
    if (*pair->value != '{' || !strcasestr(pair->key, "quant"))
        return true;
    bool is_in_every_shard = metadata_get(&model->metadata, pair->key);
    if (is_in_every_shard && str_eq(pair->key, COMFY_METADATA_KEY))
        return check_comfy_entry(pair->value);
    if (is_in_every_shard && str_eq(pair->key, SETTINGS_KEY) && are_header_settings_known(config))
        return true;
    /* Each weight may have a marker of its own as well. */
    if (str_eq(pair->key, COMFY_METADATA_KEY) && config->method && str_eq(config->method, "comfy"))
        return true;
    return FAIL(EINVAL,
                "stfs does not know the quantisation in the metadata's \"%.200s\"; if that does "
                "not change the weights, take it out of a copy",
                pair->key);
}

bool keys_check_header(const struct quant_config *config, const struct model *model)
{
    VEC_EACH (pair, &model->metadata.pairs)
        if (!check_entry(config, model, pair))
            return false;
    VEC_EACH (pair, &model->partial_metadata)
        if (!check_entry(config, model, pair))
            return false;
    return true;
}
