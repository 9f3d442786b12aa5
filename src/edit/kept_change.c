#include "edit/kept_change.h"

#include <math.h>

#include "expr/elements.h"

/* This many pieces of each of at most this many tensors are read. */
enum { TENSORS_SAMPLED = 64, PIECES = 4, PIECE = 1024 };

static bool read_piece(struct typed_bytes from, uint64_t first, size_t count, double *values)
{
    AUTO_HELD struct expr *held = expr_hold(from.bytes);
    return read_converted(held, from.dtype, &dtypes[DTYPE_F64], values, first, count);
}

static bool read_differences(struct value_change change, uint64_t first, size_t count,
                             double *differences)
{
    double before[PIECE];
    if (!read_piece(change.before, first, count, before) ||
        !read_piece(change.after, first, count, differences))
        return false;
    for (size_t i = 0; i < count; i++) {
        differences[i] -= before[i];
        /* F64 has a rounding of its own. */
        if (fabs(differences[i]) <= 1e-13 * fabs(before[i]))
            differences[i] = 0;
    }
    return true;
}

bool kept_of_tensor(struct value_change meant, struct value_change stored, double *kept)
{
    uint64_t total = expr_size(meant.before.bytes) / dtype_width(meant.before.dtype);
    uint64_t step = max_u64(div_round_up(total, PIECES), PIECE);
    double along = 0, whole = 0, wanted[PIECE], got[PIECE];
    for (uint64_t first = 0; first < total; first += step) {
        size_t count = (size_t)min_u64(total - first, PIECE);
        if (!read_differences(meant, first, count, wanted) ||
            !read_differences(stored, first, count, got))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (!isfinite(got[i] - wanted[i]))
                continue;
            along += got[i] * wanted[i];
            whole += wanted[i] * wanted[i];
        }
    }
    /* Samples never reach a tensor's end, where the cache would let go of its factors. */
    for (const struct expr *expr = stored.after.bytes; expr->input_count; expr = expr->inputs[0])
        if (expr->blocks)
            cache_forget(expr->blocks);
    *kept = whole > 0 ? along / whole : NAN;
    return true;
}

/* Each tensor counts by its size, so neither a norm nor one large change decides for the model. */
bool kept_of_model(struct changed_tensors tensors, double *mean)
{
    uint64_t total = 0, passed = 0;
    double sum = 0, weights = 0;
    for (size_t i = 0; i < tensors.count; i++)
        total += tensors.size(tensors.context, i);
    uint64_t stride = max_u64(total / TENSORS_SAMPLED, 1);
    for (size_t i = 0; total && i < tensors.count; i++) {
        double kept;
        passed += tensors.size(tensors.context, i);
        if (passed < stride)
            continue;
        if (!tensors.measure(tensors.context, i, &kept))
            return false;
        double weight = (double)(passed - passed % stride);
        passed %= stride;
        sum += isnan(kept) ? 0 : weight * kept;
        weights += isnan(kept) ? 0 : weight;
    }
    *mean = weights > 0 ? sum / weights : 1;
    return true;
}
