/* What the name of a file or folder beside a model says of it. */
#pragma once

#include "base/util.h"

/* Safetensors, a checkpoint, or an index of either: stfs can look inside. */
bool names_readable_weights(const char *name);
/* Weights or an index, in any format, under a name that loaders try for the model itself. */
bool names_main_weights(const char *name);
/* Mistral's copy of the weights, whose tensors have other names. */
bool names_consolidated_weights(const char *name);
/* A model for another runtime, such as ONNX or llama.cpp. */
bool names_export(const char *name, bool is_folder);
/* The second file of a GGUF model that takes images. */
bool names_projector(const char *name);
bool names_trainer_state(const char *name, bool is_folder);
/* Settings that decide which files of weights are saved, or that go into their headers. */
bool names_settings_of_layout(const char *name);
/* What a commit with a backup or a repair leaves. */
bool names_backup(const char *name);
/* A stage, or the scratch files that came out of one. */
bool names_stfs_folder(const char *name);
/* sentence-transformers keeps a part of the model in each of 1_Pooling, 2_Dense and so on. */
bool names_module(const char *name);
/* A subfolder that a loader takes as it is, for a part of the model. */
bool names_loaders_folder(const char *name);
/* A subfolder of training data, samples, logs or caches, whatever the files in it are called. */
bool names_data_folder(const char *name);

/* What is known to use a file. */
enum file_use {
    USE_UNKNOWN,
    USE_CARD,    /* people read it, and it may show or link to other files */
    USE_SCRIPT,  /* code that no loader is known to run */
    USE_WEIGHTS, /* from here on, loaders read it */
    USE_DATA,
    USE_SETTINGS, /* a config or code, which may name other files */
};
enum file_use use_by_name(const char *name);

static inline bool loaders_read(const char *name)
{
    return use_by_name(name) >= USE_WEIGHTS;
}
