/*
 * Every kind of expression, nested at random: any range equals that range of the whole, from any
 * thread, and after a resume.
 */
#include "base/pool.h"
#include "draft/edits.h"
#include "expr/blended.h"
#include "expr/borrowed.h"
#include "expr/cast.h"
#include "expr/excerpt.h"
#include "expr/formula.h"
#include "expr/leaves.h"
#include "expr/low_rank.h"
#include "expr/nibbles.h"
#include "expr/overlay.h"
#include "expr/recoded.h"
#include "expr/stream.h"
#include "expr/strided.h"
#include "expr/tiled.h"
#include "expr/transposed.h"
#include "expr/weave.h"
#include "format/source_tensor.h"
#include "format/torch/latin1.h"
#include "journal/words.h"
#include "quant/coded.h"
#include "quant/plane.h"
#include "quant/scaled.h"
#include "stage/staged_state.h"
#include "support/actions.h"
#include "support/harness.h"
#include "support/models.h"
#include "workspace/internal.h"
#include "workspace/open.h"
#include "workspace/steps.h"

#define LEAF_SIZE (4 * MIB)
#define STAGE "stage"
#define OTHER_FILE "other"
enum { MAX_DEPTH = 3, RANGES = 24, THREADS = 4 };

struct maker {
    struct workspace *ws;
    uint64_t random;
    unsigned depth;
    VEC(struct expr *) made; /* each is held, so the generators need not count references */
};

static uint64_t between(struct maker *maker, uint64_t least, uint64_t most)
{
    return least + random_below(&maker->random, most - least + 1);
}

static bool one_in(struct maker *maker, uint64_t count)
{
    return between(maker, 1, count) == 1;
}

/* Small ones are as likely as large ones. */
static uint64_t up_to(struct maker *maker, uint64_t most)
{
    return between(maker, 1, max_u64(most >> between(maker, 0, 12), 1));
}

static double any_real(struct maker *maker)
{
    return (double)between(maker, 0, 4000) / 999 - 2;
}

/* The first `count` of these. */
enum { WIDE_FLOATS = 3, DENSE_FLOATS = 4, ALL_FLOATS = 6 };
static const struct dtype *any_float(struct maker *maker, size_t count)
{
    static const enum dtype_id ids[ALL_FLOATS] = {DTYPE_BF16, DTYPE_F16,     DTYPE_F32,
                                                  DTYPE_F64,  DTYPE_F8_E4M3, DTYPE_F8_E5M2};
    return &dtypes[ids[between(maker, 0, count - 1)]];
}

/* Takes over the reference. */
static struct expr *keep(struct maker *maker, struct expr *expr)
{
    SUCCEEDS(expr && VEC_PUSH(&maker->made, expr_hold(expr)));
    expr_unref(expr);
    return expr;
}

/* Any expression that the journal can store, of exactly this size. */
static struct expr *any_input(struct maker *maker, uint64_t size);

static struct expr *any_elements(struct maker *maker, const struct dtype *dtype, uint64_t count)
{
    return any_input(maker, count * dtype_width(dtype));
}

/* A generator makes an expression of at least `size` bytes, which is 1 to LEAF_SIZE. */
typedef struct expr *generator(struct maker *maker, uint64_t size);

static struct expr *make_tensor(struct maker *maker, uint64_t size)
{
    struct source *source = maker->ws->draft.source;
    return expr_of_tensor(source, source_find(source, "leaf"));
}

static struct expr *make_text(struct maker *maker, uint64_t size)
{
    AUTO_BUF struct buf text = {0};
    buf_random(&text, size, maker->random);
    return expr_of_text(&text);
}

static struct expr *make_source_file(struct maker *maker, uint64_t size)
{
    return (struct expr *)source_file_open(OTHER_FILE);
}

static struct expr *make_user_file(struct maker *maker, uint64_t size)
{
    return expr_of_file(OTHER_FILE, LEAF_SIZE);
}

static struct expr *make_borrowed(struct maker *maker, uint64_t size)
{
    const struct expr *file = keep(maker, make_source_file(maker, size));
    return expr_borrow(&maker->ws->journal.staged_files, expr_as_source_file(file),
                       one_in(maker, 2));
}

static struct expr *make_latin1(struct maker *maker, uint64_t size)
{
    AUTO_BUF struct buf text = {0};
    uint64_t offset = between(maker, 0, 9);
    buf_fill(&text, '#', offset);
    while (size--) {
        unsigned byte = (unsigned)between(maker, 1, 255);
        if (byte >= 0x80)
            buf_char(&text, (char)(0xC0 | byte >> 6));
        buf_char(&text, (char)(byte >= 0x80 ? 0x80 | (byte & 0x3F) : byte));
    }
    return expr_latin1(keep(maker, expr_of_text(&text)), offset, text.length - offset);
}

static struct expr *make_excerpt(struct maker *maker, uint64_t size)
{
    uint64_t spare = up_to(maker, size);
    return expr_excerpt(any_input(maker, size + spare), between(maker, 0, spare), size);
}

static struct expr *make_overlay(struct maker *maker, uint64_t size)
{
    struct expr *base = one_in(maker, 4) ? NULL : any_input(maker, up_to(maker, 2 * size));
    struct expr *overlay = keep(maker, overlay_new(&maker->ws->journal.staged_files, base));
    for (uint64_t writes = between(maker, 0, 5); writes; writes--) {
        AUTO_BUF struct buf bytes = {0};
        buf_random(&bytes, up_to(maker, 5 * STAGED_BLOCK), maker->random);
        SUCCEEDS(overlay_write(overlay, bytes.data, bytes.length, between(maker, 0, size)) ==
                 WRITE_DONE);
    }
    SUCCEEDS(overlay_truncate(overlay, size) == WRITE_DONE &&
             staged_set_open(overlay->staged, false));
    expr_seal(overlay);
    return expr_ref(overlay);
}

static struct expr *make_cast(struct maker *maker, uint64_t size)
{
    const struct dtype *from = any_float(maker, ALL_FLOATS), *to = any_float(maker, ALL_FLOATS);
    return expr_cast(any_elements(maker, from, div_round_up(size, dtype_width(to))), from, to);
}

static struct expr *make_recoded(struct maker *maker, uint64_t size)
{
    static const enum dtype_id ids[] = {DTYPE_Q8_0, DTYPE_Q5_1, DTYPE_Q4_K, DTYPE_Q6_K, DTYPE_F32};
    bool decodes = size > 64 * KIB || one_in(maker, 2);
    const struct dtype *to = &dtypes[decodes ? DTYPE_F64 : ids[between(maker, 0, 4)]];
    uint64_t count = div_round_up(size, dtype_size(to, 256)) * 256;
    if (decodes)
        return expr_recoded(any_input(maker, dtype_size(&dtypes[DTYPE_Q2_K], count)),
                            &dtypes[DTYPE_Q2_K], to, NULL);
    /* Any nibble is a finite F8, which an encoder needs. */
    const struct dtype *from = &dtypes[DTYPE_F8_E4M3];
    return expr_recoded(keep(maker, expr_spread(keep(maker, make_text(maker, count / 2)))), from,
                        to, "made");
}

static struct expr *make_spread(struct maker *maker, uint64_t size)
{
    return expr_spread(any_input(maker, div_round_up(size, 2)));
}

static struct expr *make_packed(struct maker *maker, uint64_t size)
{
    return expr_packed(any_input(maker, 2 * size));
}

static struct expr *make_transposed(struct maker *maker, uint64_t size)
{
    struct matrix_size matrix = {.width = (uint64_t)1 << between(maker, 0, 3)};
    uint64_t matrices = one_in(maker, 2) ? 1 : up_to(maker, size);
    matrix.rows = up_to(maker, div_round_up(size, matrices));
    matrix.columns = div_round_up(size, matrices * matrix.rows * matrix.width);
    size = matrices * matrix.rows * matrix.columns * matrix.width;
    return expr_transposed(any_input(maker, size), matrix);
}

static struct expr *make_strided(struct maker *maker, uint64_t size)
{
    struct axis axes[3];
    struct strided view = {any_float(maker, ALL_FLOATS), between(maker, 0, 9),
                           (unsigned)between(maker, 0, STRIDED_SWAP | STRIDED_NEGATE),
                           between(maker, 1, COUNT_OF(axes)), axes};
    uint64_t stride = dtype_width(view.dtype), left = div_round_up(size, stride);
    for (size_t i = 0, fastest = between(maker, 0, 2); i < view.rank; i++) {
        struct axis *axis = &axes[(fastest + i) % view.rank];
        stride *= one_in(maker, 4) ? 2 : 1;
        axis->count = i + 1 < view.rank ? up_to(maker, left) : left;
        axis->stride = one_in(maker, 8) ? 0 : stride;
        left = div_round_up(left, axis->count);
        stride *= axis->count;
    }
    return expr_strided(any_input(maker, view.offset + stride), &view);
}

static struct expr *make_weave(struct maker *maker, uint64_t size)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {one_in(maker, 2) ? 1 : up_to(maker, size)};
    uint64_t strands = between(maker, 2, 3), share = div_round_up(size, builder.rows * strands);
    while (strands--) {
        struct cells cells = {between(maker, 0, 2), up_to(maker, share)};
        cells.count = div_round_up(share, cells.size);
        cells.stride = (int64_t)(cells.size + between(maker, 0, cells.size));
        uint64_t row_size = cells.offset + cells_extent(cells);
        if (one_in(maker, 3)) {
            cells.offset = cell_offset(cells, cells.count - 1);
            cells.stride = -cells.stride;
        }
        SUCCEEDS(weave_add(&builder, any_input(maker, builder.rows * row_size), cells));
    }
    return weave_finish(&builder);
}

static struct expr *make_blended(struct maker *maker, uint64_t size)
{
    struct blend_term terms[3];
    struct expr *inputs[COUNT_OF(terms)];
    struct blend blend = {(enum blend_rule)between(maker, 0, BLEND_RULES - 1), terms,
                          between(maker, 2, COUNT_OF(terms))};
    for (size_t i = 0; i < blend.count; i++) {
        terms[i].dtype = any_float(maker, ALL_FLOATS);
        terms[i].weight = any_real(maker);
        uint64_t count = div_round_up(size, dtype_width(terms[0].dtype));
        terms[i].trim.least = (uint32_t)between(maker, 0, INT32_MAX);
        terms[i].trim.end = between(maker, 0, count);
        terms[i].drop =
            (struct drop){between(maker, 0, INT64_MAX), (uint32_t)between(maker, 0, UINT32_MAX)};
        inputs[i] = any_elements(maker, terms[i].dtype, count);
    }
    return expr_blended(&blend, inputs);
}

static struct expr *make_low_rank(struct maker *maker, uint64_t size)
{
    struct low_rank sum;
    struct product *product = &sum.product;
    sum.left = any_float(maker, WIDE_FLOATS);
    sum.right = any_float(maker, WIDE_FLOATS);
    product->dtype = any_float(maker, DENSE_FLOATS);
    product->columns = up_to(maker, min_u64(size, 5000));
    product->rank = between(maker, 1, 5);
    product->scale = (float)any_real(maker);
    product->keep = (float)any_real(maker);
    product->axis = (enum gain_axis)between(maker, 0, GAIN_AXES - 1);
    uint64_t rows = div_round_up(size, product->columns * dtype_width(product->dtype));
    struct expr *inputs[LOW_RANK_INPUTS];
    inputs[LOW_RANK_MATRIX] = any_elements(maker, product->dtype, rows * product->columns);
    inputs[LOW_RANK_LEFT] = any_elements(maker, sum.left, rows * product->rank);
    inputs[LOW_RANK_RIGHT] = any_elements(maker, sum.right, product->rank * product->columns);
    inputs[LOW_RANK_GAINS] = any_elements(maker, &dtypes[DTYPE_F32],
                                          product->axis == GAINS_BY_ROW ? rows : product->columns);
    return expr_low_rank(&sum, inputs);
}

static struct expr *make_tiled(struct maker *maker, uint64_t size)
{
    const struct dtype *dtype = &dtypes[DTYPE_F32];
    struct tiling tiling = {0, between(maker, 1, 3), between(maker, 1, 5), between(maker, 1, 7)};
    uint64_t tile_rows = between(maker, 1, 4);
    tiling.columns = tiling.block_columns * tiling.tile_columns * between(maker, 1, 9);
    uint64_t down =
        div_round_up(size, 4 * tiling.columns * tiling.block_rows * tile_rows) * tile_rows;
    struct expr *blocks = any_elements(maker, dtype, down * tiling.columns / tiling.block_columns);
    return expr_tiled(tiling, blocks, any_elements(maker, dtype, tile_rows * tiling.tile_columns));
}

static struct expr *make_zeros(struct maker *maker, uint64_t size)
{
    return expr_zeros(size);
}

static struct expr *make_formula(struct maker *maker, uint64_t size)
{
    uint64_t shape[3];
    struct formula_input layouts[2];
    struct expr *inputs[COUNT_OF(layouts)];
    struct formula_step steps[] = {{STEP_INPUT, {0}},
                                   {STEP_INPUT, {1}},
                                   {STEP_NOISE, {maker->random}},
                                   {STEP_NUMBER, {.number = any_real(maker)}},
                                   {STEP_OPERATION, {OP_CLIP}},
                                   {STEP_OPERATION, {between(maker, OP_ADD, OP_POWER)}}};
    struct formula formula = {{any_float(maker, ALL_FLOATS), shape, COUNT_OF(shape)},
                              layouts,
                              COUNT_OF(layouts),
                              steps,
                              COUNT_OF(steps)};
    /* Noise and powers would make the large ones slow. */
    if (size > 4 * KIB) {
        steps[2] = steps[0];
        steps[5].word = OP_SUBTRACT;
    }
    uint64_t left = div_round_up(size, dtype_width(formula.result.dtype));
    for (size_t axis = COUNT_OF(shape); axis--; left = div_round_up(left, shape[axis]))
        shape[axis] = axis ? up_to(maker, left) : left;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        uint64_t count = 1;
        layouts[i].dtype = any_float(maker, ALL_FLOATS);
        layouts[i].axes = between(maker, 0, 7);
        for (size_t axis = 0; axis < COUNT_OF(shape); axis++)
            count *= layouts[i].axes >> axis & 1 ? shape[COUNT_OF(shape) - 1 - axis] : 1;
        inputs[i] = any_elements(maker, layouts[i].dtype, count);
    }
    return expr_formula(&formula, inputs);
}

/* Gives a plane a tensor of `unit` that fits it. */
static void fill_plane(struct maker *maker, struct plane *plane, struct tensor *tensor,
                       const struct dtype *unit, const uint64_t shape[static 3])
{
    uint64_t streams = shape[plane->by_column ? 2 : 1], fields = shape[plane->by_column ? 1 : 2];
    uint64_t count = shape[0] * streams * div_round_up(fields * plane->bits, unit->bits);
    *tensor = (struct tensor){"", {unit}, .start = between(maker, 0, 9)};
    tensor->size = count * dtype_width(unit);
    tensor->expr = any_input(maker, tensor->start + tensor->size);
    plane->tensor = tensor;
    REQUIRE(plane_fit(plane, shape[0], shape[1], shape[2]));
}

static struct expr *make_scaled(struct maker *maker, uint64_t size)
{
    struct tensor codes, scales, zeros;
    struct group group = {.spec = {any_float(maker, DENSE_FLOATS)}, .factor = 1};
    group.matrices = between(maker, 1, 2);
    group.columns = up_to(maker, min_u64(size, 5000));
    group.rows = div_round_up(size, group.matrices * group.columns * dtype_width(group.spec.dtype));
    group.block_rows = one_in(maker, 2) ? 1 : up_to(maker, group.rows);
    group.block_columns = one_in(maker, 4) ? WHOLE_AXIS : up_to(maker, group.columns);
    group.zero = (float)between(maker, 0, 8);
    group.divides = one_in(maker, 2);
    uint64_t shape[] = {group.matrices, group.rows, group.columns};
    uint64_t grid[] = {group.matrices, div_round_up(group.rows, group.block_rows),
                       group_blocks_across(&group)};

    group.codes = (struct plane){.dtype = &dtypes[DTYPE_U8], .by_column = one_in(maker, 2)};
    group.codes.bits = group.codes.by_column ? 4 : (unsigned)between(maker, 1, 8);
    group.codes.order = group.codes.bits == 4 && one_in(maker, 2) ? EVENS_FIRST : LOW_FIRST;
    fill_plane(maker, &group.codes, &codes, &dtypes[DTYPE_I32], shape);
    group.scales.dtype = any_float(maker, WIDE_FLOATS);
    group.scales.bits = group.scales.dtype->bits;
    group.scales.by_column = one_in(maker, 2);
    fill_plane(maker, &group.scales, &scales, group.scales.dtype, grid);
    if (one_in(maker, 2)) {
        group.zeros = (struct plane){.dtype = &dtypes[DTYPE_U8], .bits = group.codes.bits};
        fill_plane(maker, &group.zeros, &zeros, &dtypes[DTYPE_I32], grid);
    }
    return expr_scaled(&group);
}

static struct expr *make_coded(struct maker *maker, uint64_t size)
{
    static const struct encoding encodings[] = {
        {NULL, CODES_FP8_ROWS, 8},       {NULL, CODES_FP8_BLOCKS, 8, 16},
        {NULL, CODES_INTEGERS, 4, 32},   {NULL, CODES_NVFP4, 4, 16},
        {NULL, CODES_MXFP4, 4, 32},      {NULL, CODES_NF4, 4, 64},
        {NULL, CODES_AFFINE, 8, 32},     {NULL, CODES_COMFY_FP8, 8},
        {NULL, CODES_COMFY_NVFP4, 4, 16}};
    struct coded_matrix matrix = {encodings[between(maker, 0, COUNT_OF(encodings) - 1)], 1};
    struct encoding *encoding = &matrix.encoding;
    bool wants_scales = size < 200 && encoding->rule != CODES_COMFY_FP8;
    enum coded_part part = wants_scales       ? PART_SCALES
                           : one_in(maker, 4) ? PART_ROUNDED
                                              : PART_CODES;
    encoding->dtype = any_float(maker, WIDE_FLOATS);
    encoding->peak = (float)between(maker, 0, 99);
    matrix.columns = up_to(maker, min_u64(size, 5000));
    matrix.rows = encoding->rule == CODES_FP8_BLOCKS ? encoding->group : 1;
    while (!coded_matrix_fits(&matrix))
        matrix.columns++;
    uint64_t count =
        wants_scales ? size * (encoding->group ? encoding->group : matrix.columns) : 2 * size;
    matrix.rows *= div_round_up(count, matrix.columns * (wants_scales ? 1 : matrix.rows));
    return expr_coded(any_elements(maker, encoding->dtype, matrix.rows * matrix.columns), &matrix,
                      part);
}

static const struct row {
    const char *kind;
    generator *make;
} rows[] = {
    {"blend", make_blended},
    {"borrowed", make_borrowed},
    {"cast", make_cast},
    {"coded", make_coded},
    {"excerpt", make_excerpt},
    {"file", make_user_file},
    {"latin1", make_latin1},
    {"low-rank", make_low_rank},
    {"overlay", make_overlay},
    {"packed", make_packed},
    {"recoded", make_recoded},
    {"scaled", make_scaled},
    {"source file", make_source_file},
    {"spread", make_spread},
    {"strided", make_strided},
    {"tensor", make_tensor},
    {"formula", make_formula},
    {"text", make_text},
    {"tiled", make_tiled},
    {"transposed", make_transposed},
    {"weave", make_weave},
    {"zeros", make_zeros},
};

static generator *choose_generator(struct maker *maker, uint64_t size)
{
    const struct row *row = &rows[between(maker, 0, COUNT_OF(rows) - 1)];
    /* Large expressions stay shallow, which keeps the test quick. */
    bool may_nest = maker->depth < (size > 64 * KIB ? 1 : MAX_DEPTH);
    return may_nest && expr_kind_named(row->kind) ? row->make : make_tensor;
}

static struct expr *any_input(struct maker *maker, uint64_t size)
{
    if (size > LEAF_SIZE) {
        AUTO_WEAVE_BUILDER struct weave_builder halves = {1};
        SUCCEEDS(weave_add(&halves, any_input(maker, size / 2), (struct cells){0, size / 2, 1}));
        size -= size / 2;
        SUCCEEDS(weave_add(&halves, any_input(maker, size), (struct cells){0, size, 1}));
        return keep(maker, weave_finish(&halves));
    }
    maker->depth++;
    struct expr *expr = keep(maker, choose_generator(maker, size)(maker, size));
    maker->depth--;
    uint64_t spare = expr_size(expr) - size;
    return spare ? keep(maker, expr_excerpt(expr, between(maker, 0, spare), size)) : expr;
}

struct trial {
    const struct expr *expr;
    const char *whole;
    uint64_t seed;
};

static bool compare(void *context, const char *data, size_t size, uint64_t offset)
{
    const struct trial *trial = context;
    return memcmp(data, trial->whole + offset, size) == 0 ||
           FAIL(EIO, "the %zu bytes at %" PRIu64 " differ from the whole", size, offset);
}

/* Where a range is said to lie in a file, it must lie there. */
static bool compare_span(struct trial *trial, char *data, size_t size, uint64_t offset)
{
    struct span span;
    if (!expr_locate(trial->expr, offset, size, &span))
        return false;
    if (!span.size || span.size > size)
        return FAIL(EIO, "the span at %" PRIu64 " has %" PRIu64 " bytes", offset, span.size);
    if (!expr_read(span.origin, data, span.size, span.offset) ||
        !compare(trial, data, span.size, offset))
        return false;
    return span.file.fd < 0 || (file_read(span.file, data, span.size, span.offset) &&
                                compare(trial, data, span.size, offset));
}

static bool compare_range(void *context, uint64_t index)
{
    struct trial *trial = context;
    struct maker dice = {.random = trial->seed * RANGES + index};
    uint64_t total = expr_size(trial->expr), size = up_to(&dice, total);
    uint64_t offset = one_in(&dice, 8) ? total - size : between(&dice, 0, total - size);
    AUTO_FREE char *data = mem_alloc(size);
    return data && expr_read(trial->expr, data, size, offset) &&
           compare(trial, data, size, offset) && compare_span(trial, data, size, offset);
}

static void compare_all(struct trial trial)
{
    SUCCEEDS(parallel_for(RANGES, compare_range, &trial));
    SUCCEEDS(bytes_stream(expr_reader((struct expr *)trial.expr), 0, expr_size(trial.expr), compare,
                          &trial));
}

static struct workspace *mount(void)
{
    struct workspace *ws =
        open_workspace("model.safetensors", (struct model_options){.stage = STAGE});
    SUCCEEDS(ws);
    return ws;
}

static void stage_as_tensor(struct workspace *ws, struct expr *expr)
{
    AUTO_CHANGE struct change change = {0};
    uint64_t size = expr_size(expr);
    struct spec spec = {&dtypes[DTYPE_U8], &size, 1};
    struct process process = steps_caller(ws);
    struct tensor_value value = {"made", &spec, expr};
    SUCCEEDS(edit_set_tensor(&change, &ws->draft, "made.bin", value, false) &&
             steps_apply_edit(ws, &change, &process));
}

static void compare_resumed(const struct expr_kind *kind, uint64_t size, struct trial trial)
{
    struct workspace *ws = mount();
    struct expr *resumed = expr_hold(find_node(ws, "made.bin")->face.bytes);
    REQUIRE(resumed && resumed->kind == kind && expr_size(resumed) == size);
    trial.expr = resumed;
    compare_all(trial);
    expr_release(resumed);
    workspace_close(ws);
}

static void try_seed(const struct row *row, uint64_t seed)
{
    struct maker maker = {mount(), seed};
    bool is_stored = expr_kind_named(row->kind);
    workspace_enter_gate(maker.ws);
    /* The first is long enough to pass every kind's batches, and to be streamed by the pool. */
    uint64_t wanted = seed ? up_to(&maker, 256 * KIB) : LEAF_SIZE;
    struct expr *expr = keep(&maker, row->make(&maker, wanted));
    uint64_t size = expr_size(expr);
    const struct expr_kind *kind = expr->kind;
    /* Over another kind it may cancel out, but the first has only plain inputs. */
    REQUIRE(size >= wanted && (seed || str_eq(kind->name, row->kind)));
    if (is_stored)
        stage_as_tensor(maker.ws, expr);
    workspace_leave_gate(maker.ws);

    AUTO_FREE char *whole = mem_alloc(size);
    SUCCEEDS(whole && expr_read(expr, whole, size, 0));
    compare_all((struct trial){expr, whole, seed});
    VEC_EACH (made, &maker.made)
        expr_release(*made);
    free(maker.made.items);
    workspace_close(maker.ws);
    if (is_stored)
        compare_resumed(kind, size, (struct trial){NULL, whole, ~seed});
}

START_TEST(any_range_equals_that_of_the_whole_from_any_thread_and_after_a_resume)
{
    static const char header[] =
        "{\"leaf\":{\"dtype\":\"U8\",\"shape\":[4194304],\"data_offsets\":[0,4194304]}}";
    AUTO_BUF struct buf model = {0};
    buf_header(&model, header, strlen(header));
    buf_random(&model, LEAF_SIZE, 1);
    write_file("model.safetensors", model.data, model.length);
    write_file(OTHER_FILE, model.data + 1, LEAF_SIZE);
    pool_set_threads(THREADS);
    for (uint64_t seed = 0; seed < (is_thorough() ? 1000 : 32); seed++) {
        describe_case("%s, seed %" PRIu64, rows[_i].kind, seed);
        try_seed(&rows[_i], seed);
        SUCCEEDS(!path_exists(STAGE) || io_remove_tree(STAGE));
    }
}
END_TEST

START_TEST(every_kind_that_the_journal_stores_has_a_generator)
{
    const struct expr_kind *kind;
    for (size_t i = 0; (kind = expr_kind_at(i)); i++) {
        bool has_row = false;
        for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
            has_row |= str_eq(row->kind, kind->name);
        ck_assert_msg(has_row, "the kind \"%s\" has no generator", kind->name);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_kind_that_the_journal_stores_has_a_generator);
    tcase_add_loop_test(tests,
                        any_range_equals_that_of_the_whole_from_any_thread_and_after_a_resume, 0,
                        COUNT_OF(rows));
}
