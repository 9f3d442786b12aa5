/*
 * The loop of each simple operation. operation.c includes this for each precision and width, with
 * LOOP as its name, REAL and REALS as its types, and ROOT. `size` is a multiple of UNIFORM_SIZE.
 */
#define BITS __typeof__((REALS){0} < (REALS){0})
#define PICK(mask, yes, no) ((REALS)(((mask) & (BITS)(yes)) | (~(mask) & (BITS)(no))))
/* The compiler makes one instruction of this, where the processor has one. */
#define EXTREME(x, beats, y)                                                 \
    __extension__({                                                          \
        REALS best = (y), rival = (x);                                       \
        _Pragma("GCC unroll 8") for (size_t k = 0; k < WIDTH; k++) best[k] = \
            rival[k] beats best[k] ? rival[k] : best[k];                     \
        (REALS)((BITS)best | (rival != rival));                              \
    })
/* NumPy's minimum and maximum, which keep a NaN on either side. */
#define LEAST(x, y) EXTREME(x, <, y)
#define MOST(x, y) EXTREME(x, >, y)
#define MAGNITUDE(x) ((REALS)((BITS)(x) & ~sign))
#define WIDTH (sizeof(REALS) / sizeof(REAL))
#define STRIDE (UNIFORM_SIZE / sizeof(REALS))
#define Y (b[i])
#define Z (c[i])
#define EACH(value)                                                                 \
    for (; results < end; results += STRIDE, a += a_step, b += b_step, c += c_step) \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < STRIDE; i++)                 \
        {                                                                           \
            REALS x = a[i];                                                         \
            results[i] = (value);                                                   \
        }                                                                           \
    break

// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
LANES_LOOP void LOOP(enum operation operation, REALS *results, const struct op_input *operands,
                     size_t size)
{
    const REALS *end = results + size / sizeof *results;
    size_t last = operation_table[operation].operand_count - 1;
    const struct op_input *second = &operands[min_u64(last, 1)], *third = &operands[last];
    const REALS *a = operands->values, *b = second->values, *c = third->values;
    size_t a_step = operands->is_uniform ? 0 : STRIDE, b_step = second->is_uniform ? 0 : STRIDE;
    size_t c_step = third->is_uniform ? 0 : STRIDE;
    const REALS zero = {0}, one = zero + 1;
    const BITS sign = (BITS)-zero;
    /* From here on there are only whole numbers, so adding it rounds to the nearest even one. */
    const REAL whole = (REAL)(sizeof(REAL) == sizeof(float) ? 0x1p23 : 0x1p52);
    // clang-format off
    switch (operation) {
    case OP_ADD:      EACH(x + Y);
    case OP_SUBTRACT: EACH(x - Y);
    case OP_MULTIPLY: EACH(x * Y);
    case OP_DIVIDE:   EACH(x / Y);
    case OP_LESS:     EACH(PICK(x < Y, one, zero));
    case OP_AT_MOST:  EACH(PICK(x <= Y, one, zero));
    case OP_GREATER:  EACH(PICK(x > Y, one, zero));
    case OP_AT_LEAST: EACH(PICK(x >= Y, one, zero));
    case OP_EQUAL:    EACH(PICK(x == Y, one, zero));
    case OP_UNEQUAL:  EACH(PICK(x != Y, one, zero));
    case OP_NEGATE:   EACH(-x);
    case OP_SQUARE:   EACH(x * x);
    case OP_ABS:      EACH(MAGNITUDE(x));
    case OP_SIGN:     EACH(PICK(x > 0, one, PICK(x < 0, -one, MAGNITUDE(x))));
    case OP_ISNAN:    EACH(PICK(x != x, one, zero));
    case OP_MINIMUM:  EACH(LEAST(x, Y));
    case OP_MAXIMUM:  EACH(MOST(x, Y));
    case OP_CLIP:     EACH((x = MOST(x, Y), LEAST(x, Z)));
    case OP_WHERE:    EACH(PICK(x != 0, Y, Z));
    case OP_SETTLE:   EACH(PICK(x == x, x, zero + (REAL)NAN));
    case OP_ROUND:
        EACH(PICK(MAGNITUDE(x) < whole, (BITS)(MAGNITUDE(x) + whole - whole) | ((BITS)x & sign), x));
    case OP_NAN_TO_NUM:
        EACH(PICK(MAGNITUDE(x) == (REAL)INFINITY, (BITS)Y ^ ((BITS)x & sign), PICK(x == x, x, zero)));
    // clang-format on
    default:
        assert(operation == OP_SQRT);
        for (; results < end; results += STRIDE, a += a_step)
            for (size_t i = 0; i < STRIDE * WIDTH; i++)
                ((REAL *)results)[i] = ROOT(((const REAL *)a)[i]);
    }
}
// NOLINTEND(misc-redundant-expression)

#undef PICK
#undef EXTREME
#undef WIDTH
#undef STRIDE
#undef LEAST
#undef MOST
#undef MAGNITUDE
#undef Y
#undef Z
#undef EACH
#undef LOOP
#undef REAL
#undef REALS
#undef BITS
#undef ROOT
