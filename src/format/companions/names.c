#include "format/companions/names.h"

#include <fnmatch.h>

#include "format/locate/folder.h"

#define MATCHES(name, ...) matches(name, (const char *const[]){__VA_ARGS__, NULL})

static bool matches(const char *name, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

bool names_readable_weights(const char *name)
{
    return is_index_of_any_format(name) ||
           MATCHES(name, "*.safetensors", "*.bin", "*.pt", "*.pth", "*.ckpt");
}

bool names_consolidated_weights(const char *name)
{
    return starts_with(name, "consolidated") && names_readable_weights(name);
}

bool names_main_weights(const char *name)
{
    if (!names_readable_weights(name) && !names_export(name, false))
        return false;
    return names_consolidated_weights(name) ||
           MATCHES(name, "?(pytorch_|diffusion_pytorch_)model@(.|-+([0-9])-of-)*");
}

bool names_export(const char *name, bool is_folder)
{
    if (is_folder)
        return MATCHES(name, "onnx", "openvino", "coreml", "*.mlpackage", "*.mlmodelc");
    return MATCHES(name, "*.onnx", "*.onnx[._]data*", "*.gguf", "ggml-*.bin", "*.tflite",
                   "*.mlmodel", "*.llamafile", "openvino_*.bin", "openvino_*.xml", "tf_model*.h5*",
                   "*flax_model*.msgpack*", "model.h5", "rust_model.ot");
}

bool names_projector(const char *name)
{
    return MATCHES(name, "*mmproj*.gguf");
}

bool names_trainer_state(const char *name, bool is_folder)
{
    if (is_folder)
        return MATCHES(name, "checkpoint-+([0-9])", "global_step+([0-9])", "runs", "wandb");
    return MATCHES(name, "@(optimizer|scheduler|scaler|rng_state)*.@(pt|pth|bin|safetensors)",
                   "random_states_*.pkl", "trainer_state.json", "training_args.bin",
                   "events.out.tfevents.*");
}

bool names_settings_of_layout(const char *name)
{
    return MATCHES(name, "model_index.json", "adapter_config.json");
}

bool names_backup(const char *name)
{
    return MATCHES(name, "*.@(bak|damaged)?(.+([0-9]))");
}

bool names_stfs_folder(const char *name)
{
    return MATCHES(name, "*.stfs", "*.unsaved?(.+([0-9]))");
}

bool names_module(const char *name)
{
    return MATCHES(name, "+([0-9])_*");
}

bool names_loaders_folder(const char *name)
{
    return MATCHES(name, "@(query|document)_+([0-9])_*", "*tokenizer", "additional_chat_templates",
                   "custom_generate", "language_model", "speaker_embeddings");
}

bool names_data_folder(const char *name)
{
    return MATCHES(name, "?(*[-_])@(data|dataset|log|sample|image|img|latent)?(s)", "dataset*",
                   "train?(ing)", "val?(idation)", "*cache*", "tensorboard", "mlruns", "?(v)env",
                   "site-packages", "node_modules");
}

#define SETTINGS "@(json|yaml|yml)"

enum file_use use_by_name(const char *name)
{
    /* The first row that matches counts, in any case of letters. */
    static const struct {
        const char *pattern;
        enum file_use use;
    } rows[] = {
        /* A trainer's own files, which a later row would match. */
        {"@(train|val|valid|test).@(bin|pt)", USE_UNKNOWN},
        {"@(train|dataset|data_|ds_|deepspeed|accelerat|wandb|sweep)*config*", USE_UNKNOWN},

        {"*.@(safetensors|sft|bin|pt|pth|pth.tar|ckpt|nemo)", USE_WEIGHTS},
        {"*.index?(.*).json", USE_WEIGHTS},
        {"*mmproj*.gguf", USE_WEIGHTS},
        {"@(weights*|adapters|model*|*_head).@(npz|pkl|joblib)", USE_WEIGHTS},

        {"@(modeling|modelling|modular|configuration|tokenization|generation)_*.py", USE_SETTINGS},
        {"*@(processing|processor|feature_extraction|pipeline)*.py", USE_SETTINGS},
        {"@(handler|generate|model|custom_st).py", USE_SETTINGS},
        {"*.@(py|cu|cuh|cpp|h)", USE_SCRIPT},
        {"requirements*.txt", USE_SCRIPT},
        {"modelfile", USE_SCRIPT},

        {"*config*." SETTINGS, USE_SETTINGS},
        {"@(?(modular_)model_index|modules|speaker_embeddings_path|policy_*).json", USE_SETTINGS},
        {"@(model|*params|*inference*|recipe|preprocessor*|decision)." SETTINGS, USE_SETTINGS},
        {"@(quantization_map|*qmap).json", USE_DATA},

        /* Tokenizers, and the templates of their prompts. */
        {"*@(tokenizer|vocab)*", USE_DATA},
        {"*.@(model|spm|tiktoken|bpe|codes|jinja|jinja2|j2)", USE_DATA},
        {"@(added_tokens|special_tokens*|tekken*|byte_maps|emoji|normalizer|word_*).json",
         USE_DATA},
        {"@(*merges|dict|dict.*|tokens|lexicon|phonemes|system_prompt*).txt", USE_DATA},
        {"*template*.@(json|txt)", USE_DATA},

        /* What processors and decoders read: labels, voices, statistics and language models. */
        {"@(*labels|id2label|label2id|label_*|classes|class_*|selected_tags).@(json|txt|csv|pkl)",
         USE_DATA},
        {"@(speakers|speaker_ids|language_ids|alphabet|attrs).json", USE_DATA},
        {"@(dataset_statistics|norm_stats|*mean*std*).json", USE_DATA},
        {"@(*stats|*mean*|mel_filters|scaler).@(npy|npz|pkl)", USE_DATA},
        {"@(unigrams.txt|*.arpa?(.gz)|*.mvn|*cmvn*)", USE_DATA},

        {"@(readme|model?(_)card|use_policy|usage_policy|citation)*", USE_CARD},
        {"@(*licen[cs]e*|notice*|copying*|copyright*)", USE_CARD},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (fnmatch(rows[i].pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return rows[i].use;
    return USE_UNKNOWN;
}
