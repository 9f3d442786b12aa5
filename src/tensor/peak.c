#include "tensor/peak.h"

#include <math.h>

#include "base/report.h"
#include "tensor/convert.h"
#include "tensor/scan.h"

/* Without its sign, a larger code is a larger magnitude, and then comes Inf, and then NaN. */
struct largest {
    int16_t half;
    int32_t single;
};

/* A loop of a fixed length becomes vector code, so a short block is filled up with zeros. */
static void visit_halves(void *state, struct scan_block block)
{
    struct largest *largest = state;
    int16_t codes[SCAN_BLOCK], most = largest->half;
    memcpy(codes, block.a, block.count * sizeof *codes);
    memset(codes + block.count, 0, (SCAN_BLOCK - block.count) * sizeof *codes);
    for (size_t i = 0; i < SCAN_BLOCK; i++) {
        int16_t code = (int16_t)(codes[i] & INT16_MAX);
        most = (int16_t)(code > most ? code : most);
    }
    largest->half = most;
}

static void visit_singles(void *state, struct scan_block block)
{
    struct largest *largest = state;
    int32_t codes[SCAN_BLOCK], most = largest->single;
    memcpy(codes, block.a, block.count * sizeof *codes);
    memset(codes + block.count, 0, (SCAN_BLOCK - block.count) * sizeof *codes);
    for (size_t i = 0; i < SCAN_BLOCK; i++) {
        int32_t code = codes[i] & INT32_MAX;
        most = code > most ? code : most;
    }
    largest->single = most;
}

static void merge_largest(void *state, const void *later_state)
{
    struct largest *largest = state;
    const struct largest *later = later_state;
    largest->half = (int16_t)(later->half > largest->half ? later->half : largest->half);
    largest->single = later->single > largest->single ? later->single : largest->single;
}

static double value_of(const struct dtype *dtype, const struct largest *largest)
{
    double value;
    decode_f64(dtype, dtype->bits == 16 ? (const void *)&largest->half : &largest->single, 1,
               &value);
    return isnan(value) ? INFINITY : value;
}

bool measure_peak(const struct tensor_reader *tensor, double *peak)
{
    const struct dtype *dtype = tensor->spec->dtype;
    struct largest largest = {0};
    *peak = INFINITY;
    if (dtype->kind != KIND_FLOAT || (dtype->bits != 16 && dtype->bits != 32))
        return progress_add(tensor->bytes.size);
    struct scan scan = {tensor,        NULL,       dtype->bits == 16 ? visit_halves : visit_singles,
                        &largest,      SCAN_PARTS, merge_largest,
                        sizeof largest};
    if (!scan_run(&scan))
        return false;
    *peak = value_of(dtype, &largest);
    return true;
}
