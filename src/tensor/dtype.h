/* The element types of the safetensors format, and ggml's types that come in blocks. */
#pragma once

#include "base/mem.h"

enum dtype_id {
    DTYPE_U64,
    DTYPE_I64,
    DTYPE_F64,
    DTYPE_C64,
    DTYPE_F32,
    DTYPE_U32,
    DTYPE_I32,
    DTYPE_BF16,
    DTYPE_F16,
    DTYPE_U16,
    DTYPE_I16,
    DTYPE_F8_E5M2FNUZ,
    DTYPE_F8_E4M3FNUZ,
    DTYPE_F8_E8M0,
    DTYPE_F8_E4M3,
    DTYPE_F8_E5M2,
    DTYPE_I8,
    DTYPE_U8,
    DTYPE_F6_E3M2,
    DTYPE_F6_E2M3,
    DTYPE_F4,
    DTYPE_BOOL,
    DTYPE_PLAIN_COUNT, /* The rest are ggml's, which only GGUF holds. */
    DTYPE_Q4_0 = DTYPE_PLAIN_COUNT,
    DTYPE_Q4_1,
    DTYPE_Q5_0,
    DTYPE_Q5_1,
    DTYPE_Q8_0,
    DTYPE_Q8_1,
    DTYPE_Q2_K,
    DTYPE_Q3_K,
    DTYPE_Q4_K,
    DTYPE_Q5_K,
    DTYPE_Q6_K,
    DTYPE_Q8_K,
    DTYPE_IQ2_XXS,
    DTYPE_IQ2_XS,
    DTYPE_IQ3_XXS,
    DTYPE_IQ1_S,
    DTYPE_IQ4_NL,
    DTYPE_IQ3_S,
    DTYPE_IQ2_S,
    DTYPE_IQ4_XS,
    DTYPE_IQ1_M,
    DTYPE_TQ1_0,
    DTYPE_TQ2_0,
    DTYPE_MXFP4,
    DTYPE_NVFP4,
    DTYPE_Q1_0,
    DTYPE_Q2_0,
    DTYPE_COUNT,
    DTYPE_UNKNOWN = DTYPE_COUNT,
};

enum dtype_kind {
    KIND_UNSIGNED,
    KIND_SIGNED,
    KIND_FLOAT,
    KIND_COMPLEX,
    KIND_BOOL,
    KIND_BLOCKS, /* codes with their scales, in blocks along the last axis; see blocks.h */
    KIND_OPAQUE,
};

struct dtype {
    enum dtype_id id;
    enum dtype_kind kind;
    unsigned bits;     /* of an element; 0 for an unknown dtype and for KIND_BLOCKS */
    const char *name;  /* as headers spell it */
    const char *alias; /* as PyTorch and NumPy spell it */
    /* A block is the fewest elements that fill whole bytes by themselves. Sizes go by these two. */
    unsigned block, block_size;
};

extern const struct dtype dtypes[DTYPE_COUNT];

/* These three find no dtype of KIND_BLOCKS. */
/* By its exact name in a header; NULL if there is none. */
const struct dtype *dtype_find(const char *name);
/* By its exact alias, among those of whole bytes; NULL if there is none. */
const struct dtype *dtype_find_alias(const char *name);
/* As people type it: "bf16", "bfloat16", "torch.bfloat16". NULL if there is none. */
const struct dtype *dtype_find_loosely(const char *name);
/* One of KIND_BLOCKS, by its name in either case; NULL if there is none. */
const struct dtype *dtype_find_blocks(const char *name);
/* As dtype_find_loosely(), or else dtype_find_blocks(). */
const struct dtype *dtype_find_any(const char *name);

/* By its number in a GGUF file; NULL if there is none. */
const struct dtype *dtype_of_ggml(uint32_t number);
/* False, without an error, if GGUF cannot hold it. */
bool dtype_to_ggml(const struct dtype *dtype, uint32_t *number);

static inline bool dtype_has_blocks(const struct dtype *dtype)
{
    return dtype->kind == KIND_BLOCKS;
}

/* A dtype of a newer format version, whose tensors are opaque bytes. Keeps `name`. */
MUST_CHECK const struct dtype *dtype_unknown(const char *name, struct arena *arena);

/* The bytes of `count` elements, which fill whole blocks. */
static inline uint64_t dtype_size(const struct dtype *dtype, uint64_t count)
{
    assert(count % dtype->block == 0);
    return count / dtype->block * dtype->block_size;
}
/* The bytes of one element, for a dtype in which each has its own. */
static inline size_t dtype_width(const struct dtype *dtype)
{
    assert(dtype->block == 1);
    return dtype->block_size;
}
/* What a tensor's offset should be a multiple of. */
unsigned dtype_alignment(const struct dtype *dtype);
