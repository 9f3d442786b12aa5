/*
 * The loop of each simple operation. operation.c includes this once for each precision, with LOOP
 * as its name, and REAL, REALS and BITS as its types. `size` is a multiple of a vector's.
 */
#define PICK(mask, yes, no) ((REALS)(((mask) & (BITS)(yes)) | (~(mask) & (BITS)(no))))
/* NumPy's minimum and maximum, which keep a NaN on either side. */
#define LEAST(x, y) PICK(((x) < (y)) | ((x) != (x)), x, y)
#define MOST(x, y) PICK(((x) > (y)) | ((x) != (x)), x, y)
#define MAGNITUDE(x) ((REALS)((BITS)(x) & ~sign))
#define EACH(value)                                 \
    for (size_t i = 0; i < size / sizeof *a; i++) { \
        REALS x = a[i];                             \
        a[i] = (value);                             \
    }                                               \
    break

// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
LANES_LOOP void LOOP(enum operation operation, REALS *a, const REALS *b, const REALS *c,
                     size_t size)
{
    const REALS zero = {0}, one = zero + 1;
    const BITS sign = (BITS)-zero;
    /* From here on there are only whole numbers, so adding it rounds to the nearest even one. */
    const REAL whole = (REAL)(sizeof(REAL) == sizeof(float) ? 0x1p23 : 0x1p52);
    // clang-format off
    switch (operation) {
    case OP_ADD:      EACH(x + b[i]);
    case OP_SUBTRACT: EACH(x - b[i]);
    case OP_MULTIPLY: EACH(x * b[i]);
    case OP_DIVIDE:   EACH(x / b[i]);
    case OP_LESS:     EACH(PICK(x < b[i], one, zero));
    case OP_AT_MOST:  EACH(PICK(x <= b[i], one, zero));
    case OP_GREATER:  EACH(PICK(x > b[i], one, zero));
    case OP_AT_LEAST: EACH(PICK(x >= b[i], one, zero));
    case OP_EQUAL:    EACH(PICK(x == b[i], one, zero));
    case OP_UNEQUAL:  EACH(PICK(x != b[i], one, zero));
    case OP_NEGATE:   EACH(-x);
    case OP_SQUARE:   EACH(x * x);
    case OP_ABS:      EACH(MAGNITUDE(x));
    case OP_SIGN:     EACH(PICK(x > 0, one, PICK(x < 0, -one, MAGNITUDE(x))));
    case OP_ISNAN:    EACH(PICK(x != x, one, zero));
    case OP_MINIMUM:  EACH(LEAST(x, b[i]));
    case OP_MAXIMUM:  EACH(MOST(x, b[i]));
    case OP_CLIP:     EACH((x = MOST(x, b[i]), LEAST(x, c[i])));
    case OP_WHERE:    EACH(PICK(x != 0, b[i], c[i]));
    case OP_SETTLE:   EACH(PICK(x == x, x, zero + (REAL)NAN));
    case OP_ROUND:
        EACH(PICK(MAGNITUDE(x) < whole, (BITS)(MAGNITUDE(x) + whole - whole) | ((BITS)x & sign), x));
    case OP_NAN_TO_NUM:
        EACH(PICK(MAGNITUDE(x) == (REAL)INFINITY, (BITS)b[i] ^ ((BITS)x & sign), PICK(x == x, x, zero)));
    // clang-format on
    default:
        assert(operation == OP_SQRT);
        for (size_t i = 0; i < size / sizeof *a; i++)
            for (size_t lane = 0; lane < sizeof *a / sizeof(REAL); lane++)
                ROOT(((REAL *)(a + i))[lane]);
    }
}
// NOLINTEND(misc-redundant-expression)

#undef PICK
#undef LEAST
#undef MOST
#undef MAGNITUDE
#undef EACH
#undef LOOP
#undef REAL
#undef REALS
#undef BITS
#undef ROOT
