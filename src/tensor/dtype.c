#include "tensor/dtype.h"

#include <strings.h>

#define PACKED(name, kind, bits, block, alias) \
    [DTYPE_##name] = {DTYPE_##name, kind, bits, #name, alias, block, (block) * (bits) / 8}
#define DTYPE(name, kind, bits, alias) PACKED(name, kind, bits, 1, alias)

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
};

const struct dtype *dtype_find(const char *name)
{
    for (size_t i = 0; i < DTYPE_COUNT; i++)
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
    for (size_t i = 0; i < DTYPE_COUNT; i++)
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

const struct dtype *dtype_unknown(const char *name, struct arena *arena)
{
    struct dtype dtype = {DTYPE_UNKNOWN, KIND_OPAQUE, 0, name, name, .block = 1};
    return arena_copy(arena, &dtype, sizeof dtype);
}

unsigned dtype_alignment(const struct dtype *dtype)
{
    return dtype->block == 1 && dtype->block_size ? dtype->block_size : 1;
}
