/*
 * How the tensors of one quantised weight make its dense tensor. Every scheme comes down to this
 * description, so the code that reads knows no scheme.
 *
 * The dense tensor is a stack of matrices. Each element has a code, and each block of elements has
 * a scale, and perhaps a zero and a bias. tensor/scaled.h has the formula.
 */
#pragma once

#include "model/model.h"
#include "tensor/scaled.h"

/* A block of this size covers its whole axis. */
#define WHOLE_AXIS ((uint64_t)1 << 62)

/* With indices, a tile needs the scales of whole rows. */
#define INDEXED_BLOCKS_LIMIT (32 * KIB)

static inline bool is_dense_dtype(const struct dtype *dtype)
{
    return dtype->kind == KIND_FLOAT && dtype->bits >= 16;
}

/* Whether a plane can hold its values as they are. */
static inline bool is_plane_float(const struct dtype *dtype)
{
    return dtype->kind == KIND_FLOAT && dtype->bits >= 8 && dtype->bits <= 32;
}

static inline bool is_byte(const struct dtype *dtype)
{
    return dtype->id == DTYPE_U8 || dtype->id == DTYPE_I8;
}

/* A stack of matrices of fields in one tensor. Each row is a stream of bits, padded at its end. */
struct plane {
    const struct tensor *tensor; /* NULL if the scheme has no such plane */
    const struct dtype *dtype;   /* what a field stands for; U8 for any unsigned integer */
    unsigned bits;
    enum field_order order;
    bool by_column; /* the columns are the streams */
    bool woven;     /* the first word of every stream is stored, then the second, and so on */
    bool tiled;     /* bytes in tiles of 128 rows and 4 columns, as cuBLAS wants its scales */
    bool less_one;  /* each word is stored less a word that has 1 in every field */
    uint64_t streams, stream_size; /* in one matrix, and in bytes; plane_fit() sets them */
};

/* What scales the scales: each becomes its value * or / an outer scale, + offset. */
struct outer_scales {
    const struct tensor *tensor;
    const struct tensor *codebook; /* 256 floats, if the scales are codes themselves */
    uint64_t block;                /* the scales of a row that share one; each matrix has its own */
    bool divides;
    float offset;
};

struct group {
    const char *scheme; /* as `ls` names it */
    const char *name;
    struct spec spec;
    uint64_t matrices, rows, columns;
    uint64_t block_rows, block_columns;
    bool is_refolded;   /* those three are not the axes of `spec`, but cut its elements otherwise */
    bool is_transposed; /* `spec` is the transpose of the one matrix that is described here */

    struct plane codes, scales, zeros, biases;
    const struct tensor *codebook; /* 16 floats that take the place of the codes' dtype */
    const struct tensor *indices;  /* I32: the block of each column, if they are not in order */
    struct outer_scales outer;
    float zero; /* added to every zero */
    float factor;
    bool divides;                  /* by the scales */
    const struct tensor *divisors; /* floats, one for each column */
    bool divisors_multiply;

    /*
     * Fused experts are made of transposed groups, and have only the first one's codes. Each matrix
     * has `pieces_across` of them side by side. A piece without scales is stored dense.
     */
    const struct group *pieces;
    size_t piece_count, pieces_across;

    const char *config_group; /* of compressed-tensors, if only one fits; it lies in the config */
    enum { RANGE_UNKNOWN, RANGE_KEPT, RANGE_PASSED } range; /* see range.h */
};

/* Where a group names its tensors, in the journal's order. Each of them may be NULL. */
enum { GROUP_TENSORS = 9 };
static inline const struct tensor **group_tensor(struct group *group, size_t position)
{
    const struct tensor **const places[GROUP_TENSORS] = {
        &group->codes.tensor,  &group->scales.tensor,  &group->zeros.tensor,
        &group->biases.tensor, &group->codebook,       &group->indices,
        &group->outer.tensor,  &group->outer.codebook, &group->divisors};
    return places[position];
}

/* A part of one matrix. */
struct rect {
    uint64_t matrix, row, column;
    size_t rows, columns;
};

static inline uint64_t group_blocks_across(const struct group *group)
{
    return div_round_up(group->columns, group->block_columns);
}
