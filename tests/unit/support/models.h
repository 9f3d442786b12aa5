/*
 * The model that the tests start from, written without stfs. Its tensors are U8 vectors, or I8 in
 * GGUF: a (9000 bytes) and b (100) in shard 1, c (5000) in shard 2, and d (64) in shard 3.
 */
#pragma once

#include "base/buf.h"

#define MODEL_FILE "m/model.safetensors"
#define MODEL_GGUF "m/m.gguf"
#define MODEL_PART "m/m-0000%d-of-00003.gguf"
#define MODEL_INDEX "m/model.safetensors.index.json"

enum model_form {
    ONE_FILE,
    LARGE_FILE,   /* c is large enough to be cloned */
    DAMAGED_FILE, /* with trailing bytes */
    SHARDS,
    DAMAGED_SHARDS, /* the first two have trailing bytes */
    LINKED_SHARDS,  /* the index and the shards are symlinks into store/ */
    PIPELINE,       /* the shards are in unet/, and all tensors are in one file in vae/ too */
    GGUF_FILE,      /* its header has room */
    GGUF_SPLIT,
};

/* Writes it into the working folder, the same to the byte and the mtime every time. */
void make_model(enum model_form form);
const char *model_path(enum model_form form);

/* Starts a safetensors file. */
void buf_header(struct buf *file, const char *json, size_t length);

/*
 * The model that the pinned journals name by its fingerprint, so it must never change. It has x.w
 * (PINNED_SIZE times 'o'), y ("yy") and z ("zz").
 */
enum { PINNED_SIZE = 40000, PINNED_BLOCK = 4096 };
void write_pinned_model(const char *path);
