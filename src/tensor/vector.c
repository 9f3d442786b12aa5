#include "tensor/vector.h"

#include <stdatomic.h>

#include "tensor/convert.h"

static atomic_bool is_narrowed;

void convert_use_vectors(bool enabled)
{
    is_narrowed = !enabled;
}

#ifdef __x86_64__

#include <sys/platform/x86.h>

/* GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2 has a say in this. */
bool vectors_are_wide(void)
{
    return !is_narrowed && CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(F16C) &&
           CPU_FEATURE_ACTIVE(FMA);
}

const struct inner_loops *inner_loops(void)
{
    return vectors_are_wide() ? &wide_loops : &plain_loops;
}

#else

bool vectors_are_wide(void)
{
    return false;
}

const struct inner_loops *inner_loops(void)
{
    return &plain_loops;
}

#endif
