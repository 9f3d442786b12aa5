#include "format/companion_names.h"

#include <fnmatch.h>

#include "format/folder.h"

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

bool names_trainer_state(const char *name, bool is_folder)
{
    if (is_folder)
        return MATCHES(name, "checkpoint-+([0-9])", "global_step+([0-9])", "runs", "wandb");
    return MATCHES(name, "@(optimizer|scheduler|scaler|rng_state)*.@(pt|pth|bin|safetensors)",
                   "random_states_*.pkl", "trainer_state.json", "training_args.bin",
                   "events.out.tfevents.*");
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
