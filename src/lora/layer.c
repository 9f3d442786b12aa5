/*
 * The best product of a given rank. A change is first written as B Qᵀ, where Q has orthonormal
 * columns and both are thin. The eigenvectors of Bᵀ B then give its singular vectors.
 *
 * For a sum of products, Q spans the down factors. For a dense change, Q comes from subspace
 * iteration (Halko, Martinsson and Tropp, 2011), which only ever reads a few rows at a time.
 */
#include "lora/layer.h"

#include <math.h>

#include "base/report.h"
#include "expr/elements.h"
#include "lora/lapack.h"
#include "tensor/convert.h"
#include "tensor/drop.h"
#include "tensor/product.h"

#define F32 (&dtypes[DTYPE_F32])

enum { CHUNK_ROWS = 64, SPARE_COLUMNS = 16, WIDTH_STEP = 32, PASSES_MAX = 16 };
/* The iteration ends once a pass takes less than this off the squared error. */
#define LEAST_GAIN 0.005

bool layer_add_term(struct layer *layer, struct term term)
{
    const struct term *last =
        layer->terms.count ? &layer->terms.items[layer->terms.count - 1] : NULL;
    /* The pieces of a fused layer share their down factor. */
    if (term.down && last && last->down == term.down) {
        term.first_rank = last->first_rank;
    } else if (term.down) {
        term.first_rank = layer->joint_rank;
        layer->joint_rank += term.down->spec.shape[0];
    }
    layer->is_dense |= !term.down;
    return VEC_PUSH(&layer->terms, term);
}

static size_t full_rank(const struct layer *layer)
{
    return min_u64(layer->outputs, layer->inputs);
}

void layer_choose_rank(struct layer *layer, uint64_t wanted)
{
    layer->rank = layer->is_dense ? full_rank(layer) : layer->joint_rank;
    if (wanted && wanted < layer->rank)
        layer->rank = min_u64(wanted, full_rank(layer));
}

bool layer_is_decomposed(const struct layer *layer)
{
    return layer->rank < (layer->is_dense ? full_rank(layer) : layer->joint_rank);
}

void factors_free(struct factors *factors)
{
    free(factors->up);
    free(factors->down);
    *factors = (struct factors){0};
}

static bool factors_new(struct factors *factors, const struct layer *layer, size_t rank)
{
    factors->up = mem_zeroed(layer->outputs, rank * sizeof(float));
    factors->down = mem_zeroed(layer->inputs, rank * sizeof(float));
    return factors->up && factors->down;
}

/* Fails unless they are finite. */
static bool add_squares(const float *values, size_t count, double *sum)
{
    /* Four sums, so that no addition waits for the one before it. */
    double sums[4] = {0};
    for (size_t i = 0; i + 4 <= count; i += 4)
        for (size_t j = 0; j < 4; j++)
            sums[j] += (double)values[i + j] * values[i + j];
    for (size_t i = count - count % 4; i < count; i++)
        sums[0] += (double)values[i] * values[i];
    *sum += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return *sum < 1e60 || REFUSE("its change holds NaN or Inf, or is far too large");
}

static bool read_floats(const struct tensor *tensor, float *values)
{
    AUTO_EXPR struct expr *bytes = tensor_expr(tensor);
    return bytes &&
           read_converted(bytes, tensor->spec.dtype, F32, values, 0, spec_count(&tensor->spec));
}

/* The factors of all terms that have any, side by side. */
static bool join_factors(const struct layer *layer, struct factors *joint)
{
    double unused = 0;
    if (!factors_new(joint, layer, layer->joint_rank))
        return false;
    VEC_EACH (term, &layer->terms) {
        if (!term->down)
            continue;
        size_t rank = term->down->spec.shape[0];
        AUTO_FREE float *up = mem_zeroed(term->rows, rank * sizeof *up);
        if (!up || !read_floats(term->up, up) ||
            !read_floats(term->down, joint->down + term->first_rank * layer->inputs))
            return false;
        float *to = joint->up + term->first_row * layer->joint_rank + term->first_rank;
        for (size_t row = 0; row < term->rows; row++)
            for (size_t k = 0; k < rank; k++)
                to[row * layer->joint_rank + k] += (float)(term->scale * up[row * rank + k]);
    }
    return add_squares(joint->up, layer->outputs * layer->joint_rank, &unused) &&
           add_squares(joint->down, layer->inputs * layer->joint_rank, &unused);
}

/* A matrix of floats. With `is_turned` it is stored column by column. */
struct floats {
    float *values;
    size_t rows, columns;
    bool is_turned;
};

static float *float_at(struct floats matrix, size_t row, size_t column)
{
    return matrix.values +
           (matrix.is_turned ? column * matrix.rows + row : row * matrix.columns + column);
}

static struct doubles *widened(struct floats from)
{
    struct doubles *wide = doubles_new(from.rows, from.columns);
    for (size_t i = 0; wide && i < from.rows; i++)
        for (size_t j = 0; j < from.columns; j++)
            doubles_row(wide, i)[j] = *float_at(from, i, j);
    return wide;
}

static void narrow(const struct doubles *from, struct floats to)
{
    for (size_t i = 0; i < to.rows; i++)
        for (size_t j = 0; j < to.columns; j++)
            *float_at(to, i, j) = (float)doubles_row(from, i)[j];
}

/*
 * The Q of `thin` = Q T, by Cholesky's method. `turned`, if given, gets Tᵀ. A column that depends
 * on earlier ones stays short, and a second round mends one that nearly does.
 */
static struct doubles *orthonormal(const struct doubles *thin, struct doubles *turned)
{
    AUTO_FREE struct doubles *square = doubles_gram(thin);
    AUTO_FREE double *inverse_norms = square ? mem_zeroed(square->rows, sizeof(double)) : NULL;
    if (!inverse_norms)
        return NULL;
    size_t count = square->rows;
    for (size_t i = 0; i < count; i++)
        inverse_norms[i] = doubles_row(square, i)[i] > 0 ? 1 / sqrt(doubles_row(square, i)[i]) : 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count; j++)
            doubles_row(square, i)[j] *= inverse_norms[i] * inverse_norms[j];
        doubles_row(square, i)[i] += 1e-11;
    }
    if (!lapack_cholesky(square))
        return NULL;
    for (size_t j = 0; turned && j < count; j++)
        for (size_t i = 0; inverse_norms[j] != 0 && i <= j; i++)
            doubles_row(turned, j)[i] = doubles_row(square, i)[j] / inverse_norms[j];
    if (!lapack_invert_triangle(square))
        return NULL;
    for (size_t i = 0; i < count; i++)
        for (size_t j = i; j < count; j++)
            doubles_row(square, i)[j] *= inverse_norms[i];
    return doubles_product(thin, square);
}

/* Of B, by rising squared singular values. */
struct spectrum {
    struct doubles *vectors;
    double *squares;
    double kept, all; /* the sums of the largest `rank` of those, and of all */
};

static void spectrum_free(struct spectrum *spectrum)
{
    free(spectrum->vectors);
    free(spectrum->squares);
}

static bool spectrum_find(struct spectrum *spectrum, const struct doubles *b, size_t rank)
{
    *spectrum = (struct spectrum){doubles_gram(b)};
    if (!spectrum->vectors || !(spectrum->squares = mem_zeroed(b->columns, sizeof(double))) ||
        !lapack_eigenvectors(spectrum->vectors, spectrum->squares))
        return false;
    for (size_t i = 0; i < b->columns; i++) {
        spectrum->all += fmax(spectrum->squares[i], 0);
        spectrum->kept += i + rank >= b->columns ? fmax(spectrum->squares[i], 0) : 0;
    }
    return true;
}

/* Each factor gets the root of a singular value, which keeps both in the range of a narrow dtype.
 */
static bool cut_to_rank(struct layer *layer, const struct doubles *b, const struct doubles *q,
                        const struct spectrum *spectrum, struct factors *factors)
{
    size_t width = b->columns, rank = layer->rank;
    AUTO_FREE struct doubles *to_up = doubles_new(width, rank);
    AUTO_FREE struct doubles *to_down = doubles_new(width, rank);
    if (!to_up || !to_down || !factors_new(factors, layer, rank))
        return false;
    double largest = spectrum->squares[width - 1];
    for (size_t k = 0; largest > 0 && k < rank; k++) {
        double root = sqrt(sqrt(fmax(spectrum->squares[width - 1 - k], 1e-16 * largest)));
        const double *vector = doubles_row(spectrum->vectors, width - 1 - k);
        for (size_t i = 0; i < width; i++) {
            doubles_row(to_up, i)[k] = vector[i] / root;
            doubles_row(to_down, i)[k] = vector[i] * root;
        }
    }
    AUTO_FREE struct doubles *up = doubles_product(b, to_up);
    AUTO_FREE struct doubles *down = doubles_product(q, to_down);
    if (!up || !down)
        return false;
    narrow(up, (struct floats){factors->up, layer->outputs, rank});
    narrow(down, (struct floats){factors->down, layer->inputs, rank, true});
    layer->kept = spectrum->all > 0 ? fmin(spectrum->kept / spectrum->all, 1) : 1;
    return true;
}

static bool shrink(struct layer *layer, const struct factors *joint, struct factors *factors)
{
    size_t width = layer->joint_rank;
    AUTO_FREE struct doubles *turned = doubles_new(width, width);
    AUTO_FREE struct doubles *up = widened((struct floats){joint->up, layer->outputs, width});
    AUTO_FREE struct doubles *down =
        widened((struct floats){joint->down, layer->inputs, width, true});
    AUTO_FREE struct doubles *q = turned ? orthonormal(down, turned) : NULL;
    AUTO_FREE struct doubles *b = q ? doubles_product(up, turned) : NULL;
    CLEANUP(spectrum_free) struct spectrum spectrum = {0};
    return b && spectrum_find(&spectrum, b, layer->rank) &&
           cut_to_rank(layer, b, q, &spectrum, factors);
}

/* The right factor of a product, as the kernel wants it. */
struct packed {
    struct product product;
    float *values;
};

static bool pack(struct packed *packed, const float *right, size_t rows, size_t columns)
{
    struct product product = {F32, columns, rows, 1};
    if (!packed->values || packed->product.rank != rows) {
        free(packed->values);
        *packed =
            (struct packed){product, mem_zeroed(product_packed_count(&product), sizeof(float))};
    }
    for (size_t row = 0; packed->values && row < rows; row++)
        product_pack_row(&product, row, right + row * columns, packed->values);
    return packed->values;
}

static void add_product(float *sums, const float *left, size_t rows, const struct packed *right)
{
    product_add(
        &right->product,
        (struct product_run){(char *)sums, 0, rows * right->product.columns, left, right->values});
}

/* A dense change, with what it takes to go through it. */
struct dense {
    const struct layer *layer;
    const struct factors *joint;
    struct packed joint_down, basis, chunk;
    float *rows, *spare; /* each has room for CHUNK_ROWS rows */
};

static void dense_free(struct dense *dense)
{
    free(dense->joint_down.values);
    free(dense->basis.values);
    free(dense->chunk.values);
    free(dense->rows);
    free(dense->spare);
}

static bool read_rows(struct dense *dense, uint64_t first, size_t count)
{
    const struct layer *layer = dense->layer;
    size_t row_size = layer->inputs * sizeof(float);
    memset(dense->rows, 0, count * row_size);
    VEC_EACH (term, &layer->terms) {
        uint64_t from = max_u64(first, term->first_row);
        uint64_t end = min_u64(first + count, term->first_row + term->rows);
        if (!term->dense || from >= end)
            continue;
        float *to = dense->rows + (from - first) * layer->inputs;
        float *values = term == layer->terms.items ? to : dense->spare;
        if (!expr_read(term->dense, values, (end - from) * row_size,
                       (from - term->first_row) * row_size))
            return false;
        for (size_t i = 0; values != to && i < (end - from) * layer->inputs; i++)
            to[i] += values[i];
    }
    if (layer->joint_rank)
        add_product(dense->rows, dense->joint->up + first * layer->joint_rank, count,
                    &dense->joint_down);
    return progress_add(0);
}

/* At full rank, one factor is the change itself and the other the identity. */
static bool copy_whole(struct dense *dense, struct factors *factors)
{
    const struct layer *layer = dense->layer;
    bool is_tall = layer->rank == layer->inputs;
    double unused = 0;
    if (!factors_new(factors, layer, layer->rank))
        return false;
    for (size_t i = 0; i < layer->rank; i++)
        (is_tall ? factors->down : factors->up)[i * layer->rank + i] = 1;
    for (uint64_t row = 0; row < layer->outputs; row += CHUNK_ROWS) {
        size_t count = min_u64(layer->outputs - row, CHUNK_ROWS);
        if (!read_rows(dense, row, count) ||
            !add_squares(dense->rows, count * layer->inputs, &unused))
            return false;
        memcpy((is_tall ? factors->up : factors->down) + row * layer->inputs, dense->rows,
               count * layer->inputs * sizeof(float));
    }
    return true;
}

/* With C for the change: sets `b` to C `q`, and `next` to Cᵀ `b`. Adds to `squares` if it is given.
 */
static bool make_pass(struct dense *dense, struct floats q, struct floats b, struct floats next,
                      double *squares)
{
    size_t width = q.columns;
    if (!pack(&dense->basis, q.values, q.rows, width))
        return false;
    memset(b.values, 0, b.rows * width * sizeof(float));
    memset(next.values, 0, next.rows * width * sizeof(float));
    for (uint64_t row = 0; row < b.rows; row += CHUNK_ROWS) {
        size_t count = min_u64(b.rows - row, CHUNK_ROWS);
        if (!read_rows(dense, row, count) ||
            (squares && !add_squares(dense->rows, count * q.rows, squares)) ||
            !pack(&dense->chunk, dense->rows, count, q.rows))
            return false;
        add_product(float_at(b, row, 0), dense->rows, count, &dense->basis);
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0; j < width; j++)
                dense->spare[j * count + i] = *float_at(b, row + i, j);
        add_product(next.values, dense->spare, width, &dense->chunk);
    }
    return true;
}

/* Random signs, which are the same every time; or the identity if that is no wider. */
static void begin_basis(struct floats q)
{
    struct drop coin = drop_keeping(0.5, 0);
    for (size_t i = 0; i < q.rows; i++)
        for (size_t j = 0; j < q.columns; j++)
            *float_at(q, i, j) = q.rows == q.columns                   ? (float)(i == j)
                                 : drop_keeps(coin, i * q.columns + j) ? 1
                                                                       : -1;
}

static bool follow_basis(struct floats next, struct floats q)
{
    double unused = 0;
    if (!add_squares(next.values, next.rows * next.columns, &unused))
        return false;
    AUTO_FREE struct doubles *wide = widened(next);
    AUTO_FREE struct doubles *rough = orthonormal(wide, NULL);
    AUTO_FREE struct doubles *exact = orthonormal(rough, NULL);
    if (exact)
        narrow(exact, q);
    return exact;
}

static bool iterate(struct dense *dense, struct layer *layer, struct factors *factors)
{
    size_t width = div_round_up(layer->rank + SPARE_COLUMNS, WIDTH_STEP) * WIDTH_STEP;
    width = min_u64(width, layer->inputs);
    AUTO_FREE float *room = mem_zeroed(2 * layer->inputs + layer->outputs, width * sizeof *room);
    if (!room)
        return false;
    struct floats q = {room, layer->inputs, width};
    struct floats next = {room + layer->inputs * width, layer->inputs, width, true};
    struct floats b = {room + 2 * layer->inputs * width, layer->outputs, width};
    double all = 0, kept = 0;
    bool is_exact = width == layer->inputs;
    begin_basis(q);
    if (!make_pass(dense, q, b, next, &all))
        return false;
    for (unsigned pass = 1;; pass++) {
        if (!is_exact && (!follow_basis(next, q) || !make_pass(dense, q, b, next, NULL)))
            return false;
        AUTO_FREE struct doubles *wide_b = widened(b);
        CLEANUP(spectrum_free) struct spectrum spectrum = {0};
        if (!wide_b || !spectrum_find(&spectrum, wide_b, layer->rank))
            return false;
        /* The last term is what F32 cannot tell from no gain. */
        bool is_slow = spectrum.kept - kept <= LEAST_GAIN * (all - spectrum.kept) + 1e-6 * all;
        kept = spectrum.kept;
        if (!is_exact && !is_slow && pass < PASSES_MAX)
            continue;
        AUTO_FREE struct doubles *wide_q = widened(q);
        spectrum.all = all;
        return wide_q && cut_to_rank(layer, wide_b, wide_q, &spectrum, factors);
    }
}

static bool factorise_dense(struct layer *layer, const struct factors *joint,
                            struct factors *factors)
{
    CLEANUP(dense_free) struct dense dense = {layer, joint};
    dense.rows = mem_zeroed(layer->inputs, CHUNK_ROWS * sizeof(float));
    dense.spare = mem_zeroed(layer->inputs, CHUNK_ROWS * sizeof(float));
    if (!dense.rows || !dense.spare ||
        (layer->joint_rank &&
         !pack(&dense.joint_down, joint->down, layer->joint_rank, layer->inputs)))
        return false;
    return layer_is_decomposed(layer) ? iterate(&dense, layer, factors)
                                      : copy_whole(&dense, factors);
}

bool layer_factorise(struct layer *layer, struct factors *factors)
{
    CLEANUP(factors_free) struct factors joint = {0};
    layer->kept = 1;
    if (!layer->is_dense && !layer_is_decomposed(layer))
        return join_factors(layer, factors);
    if (layer->joint_rank && !join_factors(layer, &joint))
        return false;
    return layer->is_dense ? factorise_dense(layer, &joint, factors)
                           : shrink(layer, &joint, factors);
}
