/*
 * A small sample sorts the tensors into heaps, so that a fine-tuned model is not read twice. Only a
 * heap that could pair up in several ways is hashed in full. No hash is trusted: each pair is
 * compared byte by byte.
 */
#include "model/moved.h"

#include "base/hash.h"
#include "base/report.h"

#define SAMPLE_BYTES 256
#define CHUNK_BYTES (128 * KIB)

struct candidate {
    const struct tensor *tensor;
    bool is_after;
    uint64_t digest;
};

/* Candidates with one digest: those from `first` are before, and those from `middle` after. */
struct heap {
    struct candidate *first, *middle, *end;
};

static bool digest_sample(struct candidate *candidate)
{
    const struct tensor *tensor = candidate->tensor;
    const struct spec *spec = &tensor->spec;
    AUTO_HELD struct expr *held = expr_hold(tensor->expr);
    char sample[SAMPLE_BYTES];
    size_t size = (size_t)min_u64(tensor->size, sizeof sample);
    if (size && !tensor_read(tensor, sample, size, (tensor->size - size) / 2))
        return false;
    uint64_t digest = hash_string(spec->dtype->name, tensor->size);
    if (spec->rank)
        digest = hash_bytes(spec->shape, spec->rank * sizeof *spec->shape, digest);
    candidate->digest = size ? hash_bytes(sample, size, digest) : digest;
    return true;
}

static bool digest_whole(struct candidate *candidate)
{
    const struct tensor *tensor = candidate->tensor;
    if (tensor->size <= SAMPLE_BYTES)
        return true;
    AUTO_HELD struct expr *held = expr_hold(tensor->expr);
    AUTO_FREE char *chunk = mem_alloc((size_t)min_u64(tensor->size, CHUNK_BYTES));
    if (!chunk)
        return false;
    for (uint64_t at = 0; at < tensor->size; at += CHUNK_BYTES) {
        size_t size = bytes_within(tensor->size, at, CHUNK_BYTES);
        if (!tensor_read(tensor, chunk, size, at) || !progress_add(size))
            return false;
        candidate->digest = hash_bytes(chunk, size, candidate->digest);
    }
    return true;
}

/* Equal tensors pair up in the order of their names, which is how layers are renumbered. */
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->digest != b->digest)
        return compare_u64(a->digest, b->digest);
    if (a->is_after != b->is_after)
        return a->is_after - b->is_after;
    return strverscmp(a->tensor->name, b->tensor->name);
}

typedef bool heap_visitor(moved_tensors *moved, struct heap heap);

/* Passes over the heaps that only one model has. */
static bool visit_heaps(moved_tensors *moved, struct candidate *first, struct candidate *end,
                        heap_visitor *visit)
{
    qsort(first, (size_t)(end - first), sizeof *first, compare_candidates);
    for (struct heap heap = {.end = first}; heap.end < end;) {
        heap.first = heap.middle = heap.end;
        for (; heap.end < end && heap.end->digest == heap.first->digest; heap.end++)
            heap.middle += !heap.end->is_after;
        if (heap.first < heap.middle && heap.middle < heap.end && !visit(moved, heap))
            return false;
    }
    return true;
}

static bool pair_up(moved_tensors *moved, struct heap heap)
{
    for (struct candidate *a = heap.first, *b = heap.middle; a < heap.middle && b < heap.end;)
        if (!moved_add_if_equal(moved, a++->tensor, b++->tensor))
            return false;
    return true;
}

static bool sift(moved_tensors *moved, struct heap heap)
{
    if (heap.end - heap.first == 2)
        return pair_up(moved, heap);
    for (struct candidate *candidate = heap.first; candidate < heap.end; candidate++)
        if (!digest_whole(candidate))
            return false;
    return visit_heaps(moved, heap.first, heap.end, pair_up);
}

static int compare_places_before(const void *left, const void *right)
{
    const struct moved_tensor *a = left, *b = right;
    return compare_u64((uintptr_t)a->before, (uintptr_t)b->before);
}

bool find_moved(moved_tensors *moved, const struct unmatched *before, const struct unmatched *after)
{
    const struct unmatched *sides[] = {before, after};
    if (!before->tensors.count || !after->tensors.count)
        return true;
    AUTO_FREE struct candidate *candidates =
        mem_zeroed(before->tensors.count + after->tensors.count, sizeof *candidates);
    if (!candidates)
        return false;
    struct candidate *end = candidates;
    uint64_t bytes = 0;
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        VEC_EACH (tensor, &sides[side]->tensors) {
            *end = (struct candidate){*tensor, side == 1};
            bytes += side ? (*tensor)->size : 0;
            if (!digest_sample(end++))
                return false;
        }
    }
    progress_begin("looking for moves", bytes);
    bool ok = visit_heaps(moved, candidates, end, sift) &&
              find_moved_along(moved, before->model, after->model);
    progress_end();
    VEC_SORT(moved, compare_places_before);
    return ok;
}
