#pragma once

#include "draft/globs.h"
#include "lora/lora.h"

/* inputs.c: gives each input the patches that are chosen. A model's replace its tensors. */
MUST_CHECK bool inputs_read(struct lora *lora);
/* Whether a model's tensor is the weight of a layer that loaders can give factors to. */
bool takes_factors(const struct lora *lora, const struct source *source,
                   const struct tensor *tensor, const struct image_name *name);
/* Reads the settings in a file beside an input. They stay empty if it has no such file. */
struct side_file {
    struct buf text;
    struct settings settings;
};
MUST_CHECK bool side_file_read(struct side_file *file, const struct source *source,
                               const char *name);
void side_file_free(struct side_file *file);

/* names.c: what tensors are called in the inputs, in the base and in the output. */
struct base_piece {
    const struct tensor *tensor;
    struct row_share rows;
    const char *dotted; /* its module, if the base names that as diffusers does */
    bool is_met, is_transposed;
};

struct names {
    struct lora *lora;
    enum { NAMES_KEPT, NAMES_OF_DIFFUSERS, NAMES_ORIGINAL } naming;
    bool is_unet, is_xl;
    struct image_survey survey; /* of the base */
    const char *model_type;     /* the base's, or NULL */
    VEC(struct base_piece) base;
    struct map base_by_key;
    int peft_component; /* the one that an image model's PEFT adapter is for, or -1 */
};

/* Indexes the base, and settles the format. Free it either way. */
MUST_CHECK bool names_choose(struct names *names, struct lora *lora);
void names_free(struct names *names);
/* A name of any other model has one piece, and so has any name that is kept. */
MUST_CHECK bool names_read(const struct names *names, const struct lora_input *input,
                           const struct patch *patch, struct image_name *name);
/* The base's rows of a piece, or NULL. */
struct base_piece *names_find_in_base(const struct names *names, const struct patch *patch,
                                      const struct image_piece *piece);

/* Where a piece goes in the output. */
struct spelling {
    const char *name; /* of the tensor, with .weight or .bias if it is a module's */
    const char *key;  /* the same for all spellings of that */
    struct row_share rows;
};
MUST_CHECK bool names_spell(struct names *names, const struct lora_input *input,
                            const struct patch *patch, const struct image_name *name,
                            const struct image_piece *piece, struct spelling *spelling);

/* settings.c */
MUST_CHECK bool peft_write_config(const struct lora *lora, struct buf *out);
/* Whether a tensor belongs to one of the modules. */
bool is_in_module(const struct map *modules, const char *name);
/* The modules that PEFT is to copy, and those that have factors. */
MUST_CHECK bool map_copied_modules(const struct lora *lora, struct map *copied,
                                   struct arena *arena);
MUST_CHECK bool map_layers(const struct lora *lora, struct map *modules);
/* What the output keeps of its first input's records, such as its trigger words. */
MUST_CHECK bool keep_metadata(const struct lora *lora, struct metadata *metadata);
