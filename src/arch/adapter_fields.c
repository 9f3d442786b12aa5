#include "arch/adapter_fields.h"

#include <fnmatch.h>

#include "arch/patterns.h"

// clang-format off
static const char *const harmless_fields[] = {
    /* PEFT. The configs of the starts count only through init_lora_weights. */
    "astra_config", "auto_mapping", "base_model_name_or_path", "corda_config", "eva_config",
    "inference_mode", "init_weights", "loftq_config", "lora_ga_config", "megatron_config", "megatron_core",
    "merge_weights", "monteclora_config", "qalora_group_size", "revision", "runtime_config",
    "task_type", "velora_config", "*dropout", "*_version",
    /* What people add */
    "?(_)@(comment|description|note|remark)?(s)",
    /* Trainers that build on PEFT */
    "lora_dtype", "lorap_emb_lr", "lorap_lr_ratio", "loraplus_*", "swift_type", "unsloth_*",
    /* MLX saves all the arguments of its trainer. */
    "adapter_file", "adapter_path", "batch_size", "clear_cache_threshold", "config", "data",
    "grad_accumulation_steps", "grad_checkpoint", "hf_dataset", "iters", "learning_rate",
    "lr_schedule", "mask_prompt", "max_seq_length", "model", "optimizer", "optimizer_config",
    "project_name", "report_to", "resume_adapter_file", "save_every", "seed", "steps_per_*",
    "test", "test_batches", "train", "trust_remote_code", "val_batches", "wandb",
    "@(prompt|completion|text|chat)_feature",
};

static const char *const harmless_starts[] = {"eva", "gaussian", "mica", "nora", "orthogonal"};

/* Records of a training, and hints for sampling. */
static const char *const harmless_entries[] = {
    "ss_*", "sshs_*", "ot_*", "modelspec.*", "*guidance*", "*cfg*", "*loss*", "*noise*",
    "recommended*",
};
static const char *const scaling_entries[] = {
    "?(*[._-])@(alpha|scale|scaling|strength|multiplier|rslora|rs_lora)?([._-]*)",
};
// clang-format on

static const struct {
    const char *key, *cause;
} obstacles[] = {
    {"alora_invocation_tokens", "aLoRA acts only after those tokens, so it is no plain sum"},
    {"use_qalora", "QALoRA pools its input, so it is no plain sum"},
    {"arrow_config", "Arrow routes between adapters, so it is no plain sum"},
    {"use_bdlora", "BD-LoRA's factors are block-diagonal, so it is no plain sum"},
    {"kasa_config", "KaSA rewrites the base, so it is no plain sum"},
    {"layer_replication", "it adds layers to the base, so it is no plain sum"},
    {"enable_lora", "its factors cover parts of a fused layer, so they make no plain product"},
};

static bool is_among(const char *text, const char *const *patterns, size_t count)
{
    enum { LONGEST = 256 };
    for (size_t i = 0; i < count && strnlen(text, LONGEST) < LONGEST; i++)
        if (fnmatch(patterns[i], text, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool field_is_harmless(const char *key)
{
    return is_among(key, harmless_fields, COUNT_OF(harmless_fields));
}

bool field_is_told_by_tensors(const char *key)
{
    return matches_any("bias exclude_modules layers_pattern lora_bias layers_to_transform "
                       "decompose_both decompose_factor use_effective_conv2d rank_dropout_scale "
                       "lora_layers num_layers modules_to_save",
                       key);
}

const char *field_obstacle(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (str_eq(key, obstacles[i].key))
            return obstacles[i].cause;
    return NULL;
}

bool start_is_harmless(const char *start)
{
    return is_among(start, harmless_starts, COUNT_OF(harmless_starts));
}

bool entry_may_scale(const char *key, const char *value)
{
    static const char *const neutral[] = {"", "false", "none", "null", "1", "1.0"};
    if (is_among(key, harmless_entries, COUNT_OF(harmless_entries)) ||
        is_among(value, neutral, COUNT_OF(neutral)))
        return false;
    return is_among(key, scaling_entries, COUNT_OF(scaling_entries)) ||
           (*value == '{' && strstr(value, "lora_alpha"));
}
