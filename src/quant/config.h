/* What the files beside a model, and its own markers, say about its quantisation. */
#pragma once

#include "model/model.h"
#include "quant/settings.h"

/* The metadata key in which ComfyUI lists the format of each layer. */
#define COMFY_METADATA_KEY "_quantization_metadata"
/* The key under which config.json, and the metadata of some makers, have the settings. */
#define SETTINGS_KEY "quantization_config"

/* Settings as one file or entry has them. */
struct settings_place {
    const char *name;   /* of that file or entry */
    const char *method; /* NULL if they name none */
    struct settings settings;
    bool is_in_header;
};

/* One way in which compressed-tensors quantises weights, under the first group that has it. */
struct weight_settings {
    const char *group;
    struct settings settings;
};

/* The files beside a model. All zeros stands for those on the disk. */
struct config_files {
    /* Leaves `text` without data if there is no such file. */
    bool (*read)(void *context, const char *path, struct buf *text);
    void *context;
    const char *prefix; /* of the paths */
};

struct quant_config {
    struct config_files files;
    const char *method;       /* `quant_method` in lower case, or "mlx" or "comfy"; NULL if none */
    struct settings settings; /* the method's; for ComfyUI, its layers */
    struct settings model;    /* all of config.json */
    struct settings text_model;
    VEC(struct weight_settings) weights;
    VEC(struct settings_place) others; /* the places that count less than that of `settings` */
    bool is_in_header;                 /* of `settings` */
    VEC(struct buf) texts;
};

/*
 * Start with `files`, and zeros. Fails if a config cannot be read. Free it either way. See survey.h
 * for `unrefined`.
 */
MUST_CHECK bool quant_config_read(struct quant_config *config, const struct model *model,
                                  bool unrefined);
void quant_config_free(struct quant_config *config);

/* That of config.json. It has no data if there is no such file. */
static inline struct buf *quant_config_text(const struct quant_config *config)
{
    return &config->texts.items[0];
}

/* The dtype that the config gives the model, or else BF16. */
const struct dtype *quant_config_dtype(const struct quant_config *config);

/* Whether a file beside the model holds nothing but the settings of its quantisation. */
bool quant_config_is_side_file(const char *name);
/* Whether it is a config of the whole model, which may have such settings among its others. */
bool quant_config_is_model_file(const char *name);
/* The names of all those files in turn, and then NULL. */
const char *quant_config_file(size_t position);
/* Whether a key of config.json speaks of the quantisation. */
bool quant_config_is_key(const char *key);
/* Appends a config.json without the quantisation's keys, and changes no other byte. */
MUST_CHECK bool quant_config_strip(struct buf *new, const struct buf *old);
