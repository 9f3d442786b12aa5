/* The arguments are those of the _rebuild functions in torch/_utils.py and torch/_tensor.py. */
#include "format/torch/torch_tensor.h"

#include "format/torch/numpy.h"

enum { WRAPPER_LIMIT = 8 };

static const struct {
    const char *class_name, *dtype_name;
    size_t width;
} storage_types[] = {
    {"FloatStorage", "float32", 4},
    {"HalfStorage", "float16", 2},
    {"BFloat16Storage", "bfloat16", 2},
    {"DoubleStorage", "float64", 8},
    {"LongStorage", "int64", 8},
    {"IntStorage", "int32", 4},
    {"ShortStorage", "int16", 2},
    {"CharStorage", "int8", 1},
    {"ByteStorage", "uint8", 1},
    {"UntypedStorage", "uint8", 1},
    {"BoolStorage", "bool", 1},
    {"ComplexFloatStorage", "complex64", 8},
    {"ComplexDoubleStorage", "complex128", 16},
    {"QInt8Storage", "qint8", 1},
    {"QUInt8Storage", "quint8", 1},
    {"QInt32Storage", "qint32", 4},
    {"QUInt4x2Storage", "quint4x2", 1},
    {"QUInt2x4Storage", "quint2x4", 1},
};

enum form {
    FORM_PLAIN,      /* storage, offset, shape, strides, requires_grad, hooks, flags */
    FORM_TYPED,      /* the same, with a dtype before the flags */
    FORM_PARAMETER,  /* a tensor, ... */
    FORM_ON_DEVICE,  /* a tensor or an array, the dtype that it gets on its device, ... */
    FORM_SUBCLASSED, /* a function, a class, that function's arguments, attributes */
    FORM_REFUSED,
};

static const struct rebuilder {
    const char *name;
    enum form form;
    const char *refusal;
} rebuilders[] = {
    {"torch._utils._rebuild_tensor_v2", FORM_PLAIN},
    {"torch._utils._rebuild_tensor", FORM_PLAIN},
    {"torch._utils._rebuild_tensor_v3", FORM_TYPED},
    {"torch._utils._rebuild_parameter", FORM_PARAMETER},
    {"torch._utils._rebuild_parameter_with_state", FORM_PARAMETER},
    {"torch.nn.parameter.Parameter", FORM_PARAMETER},
    {"torch._utils._rebuild_device_tensor_from_cpu_tensor", FORM_ON_DEVICE},
    {"torch._utils._rebuild_device_tensor_from_numpy", FORM_ON_DEVICE},
    {"torch._utils._rebuild_xla_tensor", FORM_ON_DEVICE},
    {"torch._tensor._rebuild_from_type_v2", FORM_SUBCLASSED},
    {"torch._tensor._rebuild_from_type", FORM_SUBCLASSED},
    {"torch.tensor._rebuild_from_type", FORM_SUBCLASSED},
    {"torch._utils._rebuild_sparse_tensor", FORM_REFUSED, "it is sparse"},
    {"torch._utils._rebuild_sparse_csr_tensor", FORM_REFUSED, "it is sparse"},
    {"torch._utils._rebuild_qtensor", FORM_REFUSED, "it is quantised"},
    {"torch._utils._rebuild_nested_tensor", FORM_REFUSED, "it is a nested tensor"},
    {"torch._utils._rebuild_meta_tensor_no_storage", FORM_REFUSED,
     "it was on the meta device, so it has no values"},
    {"torch._utils._rebuild_wrapper_subclass", FORM_REFUSED,
     "it is of a subclass that computes its values"},
};

static const struct rebuilder *find_rebuilder(const struct value *function)
{
    static const struct rebuilder newer = {"", FORM_REFUSED,
                                           "it is of a kind that stfs does not know"};
    if (function->kind != PICKLED_GLOBAL || !starts_with(function->text, "torch."))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(rebuilders); i++)
        if (str_eq(function->text, rebuilders[i].name))
            return &rebuilders[i];
    return strstr(function->text, "._rebuild_") ? &newer : NULL;
}

bool torch_is_storage(const struct value *value)
{
    const struct value *id = value->kind == PICKLED_PERSISTENT ? value->items[0] : value;
    return id != value && id->kind == PICKLED_TUPLE && id->count &&
           value_is_text(id->items[0], "storage");
}

const char *torch_storage_key(const struct value *value)
{
    enum { KEY = 2 };
    if (!torch_is_storage(value))
        return NULL;
    const struct value *id = value->items[0];
    return id->count > KEY && id->items[KEY]->kind == PICKLED_TEXT ? id->items[KEY]->text : NULL;
}

bool torch_is_tensor(const struct value *value)
{
    return value->kind == PICKLED_CALL ? find_rebuilder(value->items[CALL_FUNCTION]) != NULL
                                       : torch_is_storage(value);
}

bool torch_is_parameter(const struct value *value)
{
    const struct rebuilder *rebuilder =
        value->kind == PICKLED_CALL ? find_rebuilder(value->items[CALL_FUNCTION]) : NULL;
    return rebuilder && rebuilder->form == FORM_PARAMETER;
}

/* A size that overflows is too large for any file, which the check of the bounds then finds. */
static bool read_size(const struct value *value, uint64_t unit, uint64_t *size)
{
    if (value->kind != PICKLED_INTEGER || value->integer < 0)
        return fail_as_malformed();
    if (!mul_u64((uint64_t)value->integer, unit, size))
        *size = UINT64_MAX;
    return true;
}

/* Before PyTorch 0.4, a storage could be a part of another: its key, its start and its length. */
static bool narrow_storage(const struct value *part, struct torch_storage *storage)
{
    uint64_t size, end;
    if (part->kind != PICKLED_TUPLE || part->count != 3)
        return fail_as_malformed();
    if (!read_size(part->items[1], storage->width, &storage->start) ||
        !read_size(part->items[2], storage->width, &size))
        return fail_as_malformed();
    if (!add_u64(storage->start, size, &end) || end > storage->end)
        return fail_as_malformed();
    storage->end = end;
    return true;
}

bool torch_read_storage(struct value *value, struct torch_storage *storage)
{
    enum { TYPE = 1, KEY, DEVICE, COUNT, PART };
    if (!torch_is_storage(value))
        return FAIL(EINVAL, "its values are not in a storage of the checkpoint");
    const struct value *id = value->items[0];
    if (id->count <= COUNT || id->items[TYPE]->kind != PICKLED_GLOBAL ||
        id->items[KEY]->kind != PICKLED_TEXT)
        return fail_as_malformed();
    /* Old versions have the device in the name: torch.cuda.FloatStorage. */
    const char *type = id->items[TYPE]->text, *class_name = strrchr(type, '.') + 1;
    for (size_t i = 0; starts_with(type, "torch.") && i < COUNT_OF(storage_types); i++) {
        if (!str_eq(class_name, storage_types[i].class_name))
            continue;
        *storage = (struct torch_storage){value, id->items[KEY]->text, storage_types[i].dtype_name,
                                          storage_types[i].width};
        if (!read_size(id->items[COUNT], storage->width, &storage->end))
            return false;
        bool is_whole = id->count <= PART || id->items[PART]->kind == PICKLED_NONE;
        return is_whole || narrow_storage(id->items[PART], storage);
    }
    return FAIL(EINVAL, "its storage is of the unknown type %.100s", type);
}

static bool find_dtype(const char *name, const struct dtype **dtype)
{
    *dtype = str_eq(name, "float4_e2m1fn_x2") ? &dtypes[DTYPE_F4] : dtype_find_alias(name);
    return *dtype || FAIL(EINVAL, "safetensors has no dtype for %.100s", name);
}

static bool read_dtype(const struct value *value, const struct dtype **dtype)
{
    return value->kind == PICKLED_GLOBAL && starts_with(value->text, "torch.")
               ? find_dtype(value->text + strlen("torch."), dtype)
               : fail_as_malformed();
}

static const struct value *without_size_class(const struct value *value)
{
    if (!str_eq(value_callee(value), "torch.Size"))
        return value;
    const struct value *arguments = value->items[CALL_ARGUMENTS];
    return arguments->kind == PICKLED_TUPLE && arguments->count == 1 ? arguments->items[0] : value;
}

static bool read_axes(const struct value *shape, const struct value *strides,
                      struct torch_tensor *tensor)
{
    if (!value_is_sequence(shape) || !value_is_sequence(strides) || shape->count != strides->count)
        return fail_as_malformed();
    if (shape->count > AXIS_LIMIT)
        return FAIL(EINVAL, "it has more dimensions than the limit of %d", AXIS_LIMIT);
    tensor->rank = shape->count;
    for (size_t i = 0; i < tensor->rank; i++)
        if (!read_size(shape->items[i], 1, &tensor->axes[i].count) ||
            !read_size(strides->items[i], dtype_alignment(tensor->dtype), &tensor->axes[i].stride))
            return false;
    return true;
}

/* As in PyTorch, a flag counts by its key alone. */
static bool read_flags(const struct value *flags, struct torch_tensor *tensor)
{
    if (flags->kind == PICKLED_NONE)
        return true;
    if (flags->kind != PICKLED_DICT || flags->count > 4)
        return fail_as_malformed();
    for (size_t i = 0; i < flags->count; i += 2) {
        if (value_is_text(flags->items[i], "neg"))
            tensor->negated = true;
        else if (value_is_text(flags->items[i], "conj"))
            tensor->conjugated = tensor->dtype->kind == KIND_COMPLEX;
        else
            return FAIL(EINVAL, "it has a flag that stfs does not know");
    }
    const struct dtype *dtype = tensor->dtype;
    bool has_negation =
        dtype->bits > 8 || dtype->kind == KIND_SIGNED || dtype->kind == KIND_UNSIGNED;
    return !tensor->negated || has_negation ||
           FAIL(EINVAL, "it is a negative view of %s", dtype->alias);
}

static bool read_view(const struct value *arguments, bool typed, struct torch_tensor *tensor)
{
    enum { STORAGE, OFFSET, SHAPE, STRIDES, DTYPE = 6 };
    struct value *const *items = arguments->items;
    size_t flags = DTYPE + typed;
    if (arguments->count <= (typed ? DTYPE : STRIDES))
        return fail_as_malformed();
    if (!torch_read_storage(items[STORAGE], &tensor->storage))
        return false;
    bool has_dtype = typed ? read_dtype(items[DTYPE], &tensor->dtype)
                           : find_dtype(tensor->storage.dtype_name, &tensor->dtype);
    if (!has_dtype)
        return false;
    if (!read_size(items[OFFSET], dtype_alignment(tensor->dtype), &tensor->offset))
        return false;
    if (!read_axes(without_size_class(items[SHAPE]), items[STRIDES], tensor))
        return false;
    return arguments->count <= flags || read_flags(items[flags], tensor);
}

static bool read_call(const struct value *function, const struct value *arguments, unsigned depth,
                      struct torch_tensor *tensor);

static bool read_wrapped(struct value *value, unsigned depth, struct torch_tensor *tensor)
{
    if (numpy_is_array(value))
        return numpy_read_array(value, tensor);
    if (value->kind != PICKLED_CALL)
        return fail_as_malformed();
    return read_call(value->items[CALL_FUNCTION], value->items[CALL_ARGUMENTS], depth + 1, tensor);
}

static bool read_on_device(const struct value *arguments, unsigned depth,
                           struct torch_tensor *tensor)
{
    const struct dtype *on_device;
    if (arguments->count < 2)
        return fail_as_malformed();
    if (!read_dtype(arguments->items[1], &on_device) ||
        !read_wrapped(arguments->items[0], depth, tensor))
        return false;
    if (on_device != tensor->dtype)
        return FAIL(EINVAL, "it is stored as %s, but would load as %s", tensor->dtype->alias,
                    on_device->alias);
    return true;
}

static bool read_call(const struct value *function, const struct value *arguments, unsigned depth,
                      struct torch_tensor *tensor)
{
    const struct rebuilder *rebuilder = find_rebuilder(function);
    if (!rebuilder)
        return FAIL(EINVAL, "it is of a class that stfs does not know");
    if (rebuilder->form == FORM_REFUSED)
        return FAIL(EINVAL, "%s", rebuilder->refusal);
    if (depth > WRAPPER_LIMIT || arguments->kind != PICKLED_TUPLE || !arguments->count)
        return fail_as_malformed();
    struct value *const *items = arguments->items;
    switch (rebuilder->form) {
    case FORM_PARAMETER:
        return read_wrapped(items[0], depth, tensor);
    case FORM_ON_DEVICE:
        return read_on_device(arguments, depth, tensor);
    case FORM_SUBCLASSED:
        return arguments->count > 2 ? read_call(items[0], items[2], depth + 1, tensor)
                                    : fail_as_malformed();
    default:
        return read_view(arguments, rebuilder->form == FORM_TYPED, tensor);
    }
}

bool torch_read_tensor(struct value *value, struct torch_tensor *tensor)
{
    const struct torch_storage *storage = &tensor->storage;
    *tensor = (struct torch_tensor){0};
    if (value->kind == PICKLED_CALL)
        return read_wrapped(value, 0, tensor);
    if (!torch_read_storage(value, &tensor->storage))
        return false;
    tensor->axes[tensor->rank++] =
        (struct axis){(storage->end - storage->start) / storage->width, storage->width};
    return find_dtype(storage->dtype_name, &tensor->dtype);
}
