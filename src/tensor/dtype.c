#include "tensor/dtype.h"

#include <strings.h>

#define PACKED(name, kind, bits, block, alias) \
    [DTYPE_##name] = {DTYPE_##name, kind, bits, #name, alias, block, (block) * (bits) / 8}
#define DTYPE(name, kind, bits, alias) PACKED(name, kind, bits, 1, alias)
#define BLOCKS(name, block, size) \
    [DTYPE_##name] = {DTYPE_##name, KIND_BLOCKS, 0, #name, #name, block, size}

const struct dtype dtypes[DTYPE_COUNT] = {
    DTYPE(U64, KIND_UNSIGNED, 64, "uint64"),
    DTYPE(I64, KIND_SIGNED, 64, "int64"),
    DTYPE(F64, KIND_FLOAT, 64, "float64"),
    DTYPE(C64, KIND_COMPLEX, 64, "complex64"),
    DTYPE(F32, KIND_FLOAT, 32, "float32"),
    DTYPE(U32, KIND_UNSIGNED, 32, "uint32"),
    DTYPE(I32, KIND_SIGNED, 32, "int32"),
    DTYPE(BF16, KIND_FLOAT, 16, "bfloat16"),
    DTYPE(F16, KIND_FLOAT, 16, "float16"),
    DTYPE(U16, KIND_UNSIGNED, 16, "uint16"),
    DTYPE(I16, KIND_SIGNED, 16, "int16"),
    DTYPE(F8_E5M2FNUZ, KIND_FLOAT, 8, "float8_e5m2fnuz"),
    DTYPE(F8_E4M3FNUZ, KIND_FLOAT, 8, "float8_e4m3fnuz"),
    DTYPE(F8_E8M0, KIND_FLOAT, 8, "float8_e8m0fnu"),
    DTYPE(F8_E4M3, KIND_FLOAT, 8, "float8_e4m3fn"),
    DTYPE(F8_E5M2, KIND_FLOAT, 8, "float8_e5m2"),
    DTYPE(I8, KIND_SIGNED, 8, "int8"),
    DTYPE(U8, KIND_UNSIGNED, 8, "uint8"),
    PACKED(F6_E3M2, KIND_FLOAT, 6, 4, "float6_e3m2fn"),
    PACKED(F6_E2M3, KIND_FLOAT, 6, 4, "float6_e2m3fn"),
    PACKED(F4, KIND_FLOAT, 4, 2, "float4_e2m1fn"),
    DTYPE(BOOL, KIND_BOOL, 8, "bool"),
    BLOCKS(Q4_0, 32, 18),
    BLOCKS(Q4_1, 32, 20),
    BLOCKS(Q5_0, 32, 22),
    BLOCKS(Q5_1, 32, 24),
    BLOCKS(Q8_0, 32, 34),
    BLOCKS(Q8_1, 32, 36),
    BLOCKS(Q2_K, 256, 84),
    BLOCKS(Q3_K, 256, 110),
    BLOCKS(Q4_K, 256, 144),
    BLOCKS(Q5_K, 256, 176),
    BLOCKS(Q6_K, 256, 210),
    BLOCKS(Q8_K, 256, 292),
    BLOCKS(IQ2_XXS, 256, 66),
    BLOCKS(IQ2_XS, 256, 74),
    BLOCKS(IQ3_XXS, 256, 98),
    BLOCKS(IQ1_S, 256, 50),
    BLOCKS(IQ4_NL, 32, 18),
    BLOCKS(IQ3_S, 256, 110),
    BLOCKS(IQ2_S, 256, 82),
    BLOCKS(IQ4_XS, 256, 136),
    BLOCKS(IQ1_M, 256, 56),
    BLOCKS(TQ1_0, 256, 54),
    BLOCKS(TQ2_0, 256, 66),
    BLOCKS(MXFP4, 32, 17),
    BLOCKS(NVFP4, 64, 36),
    BLOCKS(Q1_0, 128, 18),
    BLOCKS(Q2_0, 64, 18),
};

#define OF(name) (&dtypes[DTYPE_##name])

/* The gaps are numbers that ggml has withdrawn. */
static const struct dtype *const ggml_dtypes[] = {
    [0] = OF(F32),     [1] = OF(F16),      [2] = OF(Q4_0),   [3] = OF(Q4_1),    [6] = OF(Q5_0),
    [7] = OF(Q5_1),    [8] = OF(Q8_0),     [9] = OF(Q8_1),   [10] = OF(Q2_K),   [11] = OF(Q3_K),
    [12] = OF(Q4_K),   [13] = OF(Q5_K),    [14] = OF(Q6_K),  [15] = OF(Q8_K),   [16] = OF(IQ2_XXS),
    [17] = OF(IQ2_XS), [18] = OF(IQ3_XXS), [19] = OF(IQ1_S), [20] = OF(IQ4_NL), [21] = OF(IQ3_S),
    [22] = OF(IQ2_S),  [23] = OF(IQ4_XS),  [24] = OF(I8),    [25] = OF(I16),    [26] = OF(I32),
    [27] = OF(I64),    [28] = OF(F64),     [29] = OF(IQ1_M), [30] = OF(BF16),   [34] = OF(TQ1_0),
    [35] = OF(TQ2_0),  [39] = OF(MXFP4),   [40] = OF(NVFP4), [41] = OF(Q1_0),   [42] = OF(Q2_0),
};

const struct dtype *dtype_find(const char *name)
{
    for (size_t i = 0; i < DTYPE_PLAIN_COUNT; i++)
        if (name[0] == dtypes[i].name[0] && str_eq(name, dtypes[i].name))
            return &dtypes[i];
    return NULL;
}

const struct dtype *dtype_find_loosely(const char *name)
{
    /* "float" and "int" are missing on purpose: NumPy and PyTorch disagree on their size. */
    static const struct {
        const char *name;
        enum dtype_id id;
    } nicknames[] = {{"fp64", DTYPE_F64}, {"double", DTYPE_F64}, {"fp32", DTYPE_F32},
                     {"fp16", DTYPE_F16}, {"half", DTYPE_F16},   {"f8_e4m3fn", DTYPE_F8_E4M3}};
    if (starts_with(name, "torch."))
        name += strlen("torch.");
    for (size_t i = 0; i < DTYPE_PLAIN_COUNT; i++)
        if (strcasecmp(name, dtypes[i].name) == 0 || strcasecmp(name, dtypes[i].alias) == 0)
            return &dtypes[i];
    for (size_t i = 0; i < COUNT_OF(nicknames); i++)
        if (strcasecmp(name, nicknames[i].name) == 0)
            return &dtypes[nicknames[i].id];
    return NULL;
}

const struct dtype *dtype_find_alias(const char *name)
{
    const struct dtype *dtype = dtype_find_loosely(name);
    return dtype && dtype->bits >= 8 && str_eq(name, dtype->alias) ? dtype : NULL;
}

const struct dtype *dtype_find_blocks(const char *name)
{
    for (size_t i = DTYPE_PLAIN_COUNT; i < DTYPE_COUNT; i++)
        if (strcasecmp(name, dtypes[i].name) == 0)
            return &dtypes[i];
    return NULL;
}

const struct dtype *dtype_find_any(const char *name)
{
    const struct dtype *plain = dtype_find_loosely(name);
    return plain ? plain : dtype_find_blocks(name);
}

const struct dtype *dtype_of_ggml(uint32_t number)
{
    return number < COUNT_OF(ggml_dtypes) ? ggml_dtypes[number] : NULL;
}

bool dtype_to_ggml(const struct dtype *dtype, uint32_t *number)
{
    for (*number = 0; *number < COUNT_OF(ggml_dtypes); ++*number)
        if (ggml_dtypes[*number] == dtype)
            return true;
    return false;
}

const struct dtype *dtype_unknown(const char *name, struct arena *arena)
{
    struct dtype dtype = {DTYPE_UNKNOWN, KIND_OPAQUE, 0, name, name, .block = 1};
    return arena_copy(arena, &dtype, sizeof dtype);
}

unsigned dtype_alignment(const struct dtype *dtype)
{
    return dtype->block == 1 && dtype->block_size ? dtype->block_size : 1;
}
