#include "format/torch/numpy.h"

#include "base/text.h"

/* The pieces that both of NumPy's ways to pickle an array have. */
struct parts {
    const struct value *shape, *dtype, *data;
    bool column_major;
    const struct value *axis_order; /* set if the array is its data with the axes permuted */
};

static const struct {
    const char *code;
    enum dtype_id id;
} type_codes[] = {
    {"f2", DTYPE_F16}, {"f4", DTYPE_F32}, {"f8", DTYPE_F64},  {"c8", DTYPE_C64}, {"i1", DTYPE_I8},
    {"i2", DTYPE_I16}, {"i4", DTYPE_I32}, {"i8", DTYPE_I64},  {"u1", DTYPE_U8},  {"u2", DTYPE_U16},
    {"u4", DTYPE_U32}, {"u8", DTYPE_U64}, {"b1", DTYPE_BOOL},
};

static bool is_foreign(const struct value *value)
{
    return has_word("numpy.ma.core._mareconstruct jax._src.array._reconstruct_array "
                    "array._array_reconstructor array.array",
                    value_callee(value));
}

/* NumPy 2 renamed numpy.core to numpy._core. */
static bool calls_numpy(const struct value *value, const char *function)
{
    const char *callee = value_callee(value);
    return starts_with(callee, "numpy.") && ends_with(callee, function);
}

static bool is_reconstructed(const struct value *value)
{
    return calls_numpy(value, "core.multiarray._reconstruct");
}

static bool is_from_buffer(const struct value *value)
{
    return calls_numpy(value, "core.numeric._frombuffer");
}

/* The state is a version, which the oldest lack, and then these four. */
static bool split_state(const struct value *state, struct parts *parts)
{
    enum { SHAPE, DTYPE, COLUMN_MAJOR, DATA, FIELDS };
    if (state->kind != PICKLED_TUPLE || state->count < FIELDS)
        return false;
    struct value *const *items = state->items + state->count - FIELDS;
    const struct value *flag = items[COLUMN_MAJOR];
    if (flag->kind != PICKLED_BOOL && flag->kind != PICKLED_INTEGER)
        return false;
    *parts = (struct parts){items[SHAPE], items[DTYPE], items[DATA], flag->integer != 0};
    return true;
}

static bool split_buffer_arguments(const struct value *arguments, struct parts *parts)
{
    enum { DATA, DTYPE, SHAPE, ORDER, AXIS_ORDER };
    if (arguments->kind != PICKLED_TUPLE || arguments->count <= ORDER)
        return false;
    struct value *const *items = arguments->items;
    *parts =
        (struct parts){items[SHAPE], items[DTYPE], items[DATA], value_is_text(items[ORDER], "F")};
    if (value_is_text(items[ORDER], "K") && arguments->count > AXIS_ORDER)
        parts->axis_order = items[AXIS_ORDER];
    return parts->column_major || parts->axis_order || value_is_text(items[ORDER], "C");
}

static bool split(const struct value *array, struct parts *parts)
{
    if (is_reconstructed(array))
        return split_state(array->items[CALL_STATE], parts);
    return is_from_buffer(array) && split_buffer_arguments(array->items[CALL_ARGUMENTS], parts);
}

/* A code such as "f4", or the name of a class of ml_dtypes. It is "" for anything else. */
static const char *type_name(const struct value *dtype)
{
    if (!str_eq(value_callee(dtype), "numpy.dtype"))
        return "";
    const struct value *type = value_argument(dtype, 0);
    return type && (type->kind == PICKLED_TEXT || type->kind == PICKLED_GLOBAL) ? type->text : "";
}

/* The codes of objects, strings, dates and durations are a letter and a size. */
static bool holds_no_numbers(const struct value *dtype)
{
    const char *name = type_name(dtype);
    return *name && strchr("OUSMm", *name) && !strchr(name, '.');
}

bool numpy_is_array(const struct value *value)
{
    struct parts parts;
    if (split(value, &parts))
        return !holds_no_numbers(parts.dtype);
    return is_reconstructed(value) || is_from_buffer(value) || is_foreign(value);
}

static const struct dtype *find_type(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(type_codes); i++)
        if (str_eq(name, type_codes[i].code))
            return &dtypes[type_codes[i].id];
    return starts_with(name, "ml_dtypes.") ? dtype_find_alias(name + strlen("ml_dtypes.")) : NULL;
}

static bool read_type(const struct value *dtype, struct torch_tensor *tensor)
{
    enum { BYTE_ORDER_FIELD = 1 };
    tensor->dtype = find_type(type_name(dtype));
    if (!tensor->dtype)
        return FAIL(EINVAL, "safetensors has no dtype for NumPy's \"%.100s\"", type_name(dtype));
    const struct value *state = dtype->items[CALL_STATE];
    if (state->kind != PICKLED_TUPLE || state->count <= BYTE_ORDER_FIELD)
        return fail_as_malformed();
    tensor->big_endian = value_is_text(state->items[BYTE_ORDER_FIELD], ">");
    return true;
}

/* The elements lie side by side, so the shape gives the strides and the size. */
static bool read_shape(const struct parts *parts, struct torch_tensor *tensor)
{
    if (!value_is_sequence(parts->shape) || parts->shape->count > AXIS_LIMIT)
        return fail_as_malformed();
    uint64_t size = dtype_alignment(tensor->dtype);
    tensor->rank = parts->shape->count;
    for (size_t i = 0; i < tensor->rank; i++) {
        size_t axis = parts->column_major ? i : tensor->rank - 1 - i;
        const struct value *count = parts->shape->items[axis];
        if (count->kind != PICKLED_INTEGER || count->integer < 0)
            return fail_as_malformed();
        tensor->axes[axis] = (struct axis){(uint64_t)count->integer, size};
        if (!mul_u64(size, (uint64_t)count->integer, &size))
            return FAIL(EINVAL, "its size overflows 64 bits");
    }
    tensor->storage.end = size;
    return true;
}

static bool permute(const struct value *order, struct torch_tensor *tensor)
{
    struct axis stored[AXIS_LIMIT];
    bool used[AXIS_LIMIT] = {0};
    if (!value_is_sequence(order) || order->count != tensor->rank)
        return fail_as_malformed();
    memcpy(stored, tensor->axes, sizeof stored);
    for (size_t i = 0; i < tensor->rank; i++) {
        const struct value *axis = order->items[i];
        if (axis->kind != PICKLED_INTEGER || (uint64_t)axis->integer >= tensor->rank ||
            used[axis->integer])
            return fail_as_malformed();
        used[axis->integer] = true;
        tensor->axes[i] = stored[axis->integer];
    }
    return true;
}

bool numpy_read_array(struct value *value, struct torch_tensor *tensor)
{
    struct parts parts;
    *tensor = (struct torch_tensor){.storage.record = value, .in_pickle = true};
    if (is_foreign(value))
        return FAIL(EINVAL, "it is an array that only %s can rebuild", value_callee(value));
    if (!split(value, &parts))
        return fail_as_malformed();
    if (!read_type(parts.dtype, tensor) || !read_shape(&parts, tensor))
        return false;
    if (parts.axis_order && !permute(parts.axis_order, tensor))
        return false;
    if (tensor->storage.end && !value_bytes(parts.data, &tensor->bytes))
        return fail_as_malformed();
    return true;
}
