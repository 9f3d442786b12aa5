/*
 * The two namings of Stable Diffusion's, SDXL's and Flux's tensors: diffusers', and the *original*
 * one of single-file checkpoints. Adapters use either, and kohya's are *flat*, with _ for each dot.
 * So all names are compared as flat names of diffusers.
 */
#pragma once

#include "base/buf.h"

enum image_component { IMAGE_DENOISER, IMAGE_CLIP_1, IMAGE_CLIP_2, IMAGE_T5, IMAGE_OTHER };

/* A run of a tensor's rows, in parts of which the tensor has `of`. */
struct row_share {
    unsigned first, count, of;
};
#define ALL_ROWS ((struct row_share){0, 1, 1})

/* Rows that lie together under both namings, such as the q of a fused q, k and v. */
struct image_piece {
    const char *key;    /* the same under any naming, and for no other piece */
    const char *module; /* diffusers' flat name, inside the component */
    struct row_share own, in_diffusers;
};

struct image_name {
    enum image_component component;
    const char *inner; /* the name without the prefix of its component */
    bool is_bias;
    bool is_original;   /* a rule has renamed it */
    bool is_block;      /* it lies in a block of a denoiser, under either naming */
    bool is_transposed; /* it is [inputs, outputs] */
    bool has_prefix;
    bool is_of_diffusers; /* its prefix says so, and it has its dots */
    size_t count;
    struct image_piece pieces[4];
};

/* What all names of a model say together. Start with zeros. */
struct image_survey {
    unsigned resnets; /* in each of a UNet's down blocks, or 0 if they do not tell */
    bool has_blocks;
};
void image_survey_add(struct image_survey *survey, const char *name);
/* Whether it starts with a component, as some writer names those. */
bool image_name_has_prefix(const char *name);

/* Reads the name of any tensor, such as "lora_unet_mid_block_resnets_0_conv1.weight". */
MUST_CHECK bool image_name_read(struct image_name *read, const char *name,
                                struct image_survey model, struct arena *arena);

/*
 * Appends the flat original name of the denoiser's module that holds a piece, and says where it
 * lies in that. Returns false, and records no error, if no rule has it.
 */
bool buf_original_module(struct buf *out, const struct image_piece *piece,
                         struct image_survey model, struct row_share *rows);
/* Appends a piece's module with its dots. Returns false, likewise, for a word that is not known. */
bool buf_dotted_module(struct buf *out, const char *flat);
/* Appends `length` bytes of a name, made flat. */
void buf_flat(struct buf *out, const char *name, size_t length);
