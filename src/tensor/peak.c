/* Without its sign, a larger code is a larger magnitude, and then comes Inf, and then NaN. */
#include "tensor/peak.h"

#include <math.h>

#include "base/report.h"
#include "tensor/convert.h"
#include "tensor/scan.h"

/* A loop of a fixed length becomes vector code, so a short block is filled up with zeros. */
static void visit_halves(void *state, struct scan_block block)
{
    int32_t *largest = state;
    int16_t codes[SCAN_BLOCK], most = (int16_t)*largest;
    memcpy(codes, block.a, block.count * sizeof *codes);
    memset(codes + block.count, 0, (SCAN_BLOCK - block.count) * sizeof *codes);
    for (size_t i = 0; i < SCAN_BLOCK; i++) {
        int16_t code = (int16_t)(codes[i] & INT16_MAX);
        most = (int16_t)(code > most ? code : most);
    }
    *largest = most;
}

static void visit_singles(void *state, struct scan_block block)
{
    int32_t *largest = state, codes[SCAN_BLOCK], most = *largest;
    memcpy(codes, block.a, block.count * sizeof *codes);
    memset(codes + block.count, 0, (SCAN_BLOCK - block.count) * sizeof *codes);
    for (size_t i = 0; i < SCAN_BLOCK; i++) {
        int32_t code = codes[i] & INT32_MAX;
        most = code > most ? code : most;
    }
    *largest = most;
}

static void merge_largest(void *state, const void *later_state)
{
    int32_t *largest = state, later = *(const int32_t *)later_state;
    *largest = later > *largest ? later : *largest;
}

bool measure_peak(const struct tensor_reader *tensor, double *peak)
{
    const struct dtype *dtype = tensor->spec->dtype;
    int32_t largest = 0;
    *peak = INFINITY;
    if (dtype->kind != KIND_FLOAT || (dtype->bits != 16 && dtype->bits != 32))
        return progress_add(tensor->bytes.size);
    struct scan scan = {tensor,        NULL,       dtype->bits == 16 ? visit_halves : visit_singles,
                        &largest,      SCAN_PARTS, merge_largest,
                        sizeof largest};
    if (!scan_run(&scan))
        return false;
    decode_f64(dtype, &largest, 1, peak);
    *peak = isnan(*peak) ? INFINITY : *peak;
    return true;
}
