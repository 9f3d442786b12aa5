/* A part is taken one axis after the other, so it is put back the same way, from the last. */
#include "expr/spliced.h"

#include "expr/transposed.h"
#include "expr/weave.h"

enum { PIECES_MAX = 1 << 15 };

/* Neighbouring indices of an axis, and where they start among those that are taken. */
struct piece {
    uint64_t first, count, position;
};

/* The pieces of `length` indices, which repeat until the axis ends. */
struct pattern {
    VEC(struct piece) pieces; /* in order */
    uint64_t length;
};

static int compare_pieces(const void *a, const void *b)
{
    return compare_u64(((const struct piece *)a)->first, ((const struct piece *)b)->first);
}

static bool find_pattern(struct pattern *pattern, const struct slice *slice, size_t axis)
{
    const struct axis_choice *choice = &slice->axes[axis];
    const struct index_run *run = choice->runs;
    uint64_t length = slice->whole->shape[axis], position = 0;
    if (choice->run_count == 1 && run->step > 1 && run->count * (uint64_t)run->step == length) {
        *pattern = (struct pattern){.length = (uint64_t)run->step};
        return VEC_PUSH(&pattern->pieces, (struct piece){run->first, 1, 0});
    }
    *pattern = (struct pattern){.length = length};
    for (; run < choice->runs + choice->run_count; run++) {
        uint64_t count = run->step == 1 ? run->count : 1;
        for (uint64_t i = 0; i < run->count; i += count, position += count) {
            if (pattern->pieces.count == PIECES_MAX)
                return FAIL(EINVAL, "it has over %d separate pieces along axis %zu", PIECES_MAX,
                            axis);
            if (!VEC_PUSH(&pattern->pieces, (struct piece){run_index(run, i), count, position}))
                return false;
        }
    }
    VEC_SORT(&pattern->pieces, compare_pieces);
    for (size_t i = 1; i < pattern->pieces.count; i++) {
        const struct piece *piece = &pattern->pieces.items[i];
        if (piece[-1].first + piece[-1].count > piece->first)
            return FAIL(EINVAL, "it takes index %" PRIu64 " of axis %zu twice", piece->first, axis);
    }
    return true;
}

bool splice_check(const struct slice *slice)
{
    for (size_t axis = 0; axis < slice->whole->rank; axis++) {
        AUTO_VEC struct pattern pattern = {0};
        if (!find_pattern(&pattern, slice, axis))
            return false;
    }
    return true;
}

/* The tensor with only the axes before this one taken. */
static struct expr *take_axes_before(const struct part *part, size_t axis)
{
    const struct spec *whole = part->slice.whole;
    AUTO_FREE struct axis_choice *axes = mem_zeroed(whole->rank, sizeof *axes);
    AUTO_FREE struct index_run *runs = mem_zeroed(whole->rank, sizeof *runs);
    AUTO_FREE uint64_t *shape = mem_zeroed(whole->rank, sizeof *shape);
    if (!axes || !runs || !shape)
        return NULL;
    for (size_t i = 0; i < whole->rank; i++) {
        runs[i] = (struct index_run){0, whole->shape[i], 1};
        axes[i] = i < axis ? part->slice.axes[i] : (struct axis_choice){&runs[i], 1, runs[i].count};
        shape[i] = axes[i].count;
    }
    struct slice slice = {whole, axes, .part = {whole->dtype, shape, whole->rank}};
    return expr_of_parts(&(struct part){part->tensor, slice}, 1, 0);
}

/* `unit` is the size of one index of the axis. */
static struct expr *put_back(const struct part *part, size_t axis, uint64_t unit,
                             struct expr *values)
{
    AUTO_VEC struct pattern pattern = {0};
    AUTO_EXPR struct expr *around = take_axes_before(part, axis);
    if (!around || !find_pattern(&pattern, &part->slice, axis))
        return NULL;
    AUTO_WEAVE_BUILDER struct weave_builder builder = {expr_size(around) / (pattern.length * unit)};
    uint64_t reached = 0;
    VEC_EACH (piece, &pattern.pieces) {
        struct cells gap = {reached * unit, (piece->first - reached) * unit, 1};
        struct cells cells = {piece->position * unit, piece->count * unit, 1};
        if (!weave_add(&builder, around, gap) || !weave_add(&builder, values, cells))
            return NULL;
        reached = piece->first + piece->count;
    }
    struct cells rest = {reached * unit, (pattern.length - reached) * unit, 1};
    return weave_add(&builder, around, rest) ? weave_finish(&builder) : NULL;
}

struct expr *expr_spliced(const struct part *part, struct expr *values)
{
    const struct slice *slice = &part->slice;
    uint64_t unit = dtype_width(slice->whole->dtype);
    struct matrix_size turned = {slice->columns, slice->rows, unit};
    struct expr *result = slice->rows ? expr_transposed(values, turned) : expr_ref(values);
    for (size_t axis = slice->whole->rank; result && axis--; unit *= slice->whole->shape[axis]) {
        if (slice_takes_axis_whole(slice, axis))
            continue;
        AUTO_EXPR struct expr *taken = result;
        result = put_back(part, axis, unit, taken);
    }
    return result;
}
