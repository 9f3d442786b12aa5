#include "format/safetensors/entry.h"

enum { HAS_DTYPE = 1, HAS_SHAPE = 2, HAS_OFFSETS = 4 };

struct reader {
    struct json *json;
    struct arena *arena;
    struct entry *entry;
    struct recent_shapes *shapes;
    bool is_file; /* the text is a NAME.json, and not a part of a header */
    bool (*is_true_name)(const char *);
    unsigned seen;
};

static bool read_dtype_name(struct reader *reader)
{
    struct json_span span;
    if (!json_string(reader->json, &span))
        return FAIL_IN("dtype");
    for (size_t i = 0; i < DTYPE_PLAIN_COUNT; i++) {
        if (json_is(span, dtypes[i].name)) {
            reader->entry->spec.dtype = &dtypes[i];
            return true;
        }
    }
    const char *name = json_decode(span, reader->arena);
    if (!name)
        return false;
    const struct dtype *dtype = reader->is_file ? dtype_find_any(name) : NULL;
    if (!dtype)
        dtype = dtype_unknown(name, reader->arena);
    reader->entry->spec.dtype = dtype;
    return dtype != NULL;
}

static bool read_dtype(struct reader *reader)
{
    struct json *json = reader->json;
    if (json_peek(json) != '{')
        return read_dtype_name(reader);
    /* The reference also takes {"F32": null}. */
    struct json_span key, value;
    json_enter(json, '{');
    bool has_null = json_member(json, &key) && json_skip(json, &value) && *value.at == 'n';
    if (!has_null || json_member(json, &value) || json->failed)
        return json_fail(json, "dtype: expected a string");
    struct json name = json_open(key.at, key.length);
    struct reader inner = *reader;
    inner.json = &name;
    return read_dtype_name(&inner);
}

/* Keeps the first `room` of a list, and returns how many there are. */
static size_t read_numbers(struct json *json, uint64_t *numbers, size_t room)
{
    size_t count = 0;
    uint64_t number;
    for (json_enter(json, '['); json_element(json) && json_u64(json, &number); count++)
        if (count < room)
            numbers[count] = number;
    return count;
}

static const uint64_t *share_shape(struct reader *reader, struct spec spec)
{
    struct recent_shapes *recent = reader->shapes;
    for (size_t i = 0; i < COUNT_OF(recent->specs); i++)
        if (recent->specs[i].shape && spec_same_shape(&recent->specs[i], &spec))
            return recent->specs[i].shape;
    uint64_t *shape = arena_alloc(reader->arena, spec.rank * sizeof *shape);
    if (!shape)
        return NULL;
    spec.shape = memcpy(shape, spec.shape, spec.rank * sizeof *shape);
    recent->specs[recent->next++ % COUNT_OF(recent->specs)] = spec;
    return shape;
}

static const uint64_t *read_long_shape(struct json json, size_t rank, struct arena *arena)
{
    uint64_t *shape = arena_alloc(arena, rank * sizeof *shape);
    if (shape)
        read_numbers(&json, shape, rank);
    return shape;
}

static bool read_shape(struct reader *reader)
{
    /* Reading a long shape twice spares a growing array for each of a million tensors. */
    struct json again = *reader->json;
    struct spec *spec = &reader->entry->spec;
    uint64_t usual[8];
    spec->rank = read_numbers(reader->json, usual, COUNT_OF(usual));
    if (reader->json->failed)
        return FAIL_IN("shape");
    if (spec->rank <= COUNT_OF(usual))
        spec->shape = share_shape(reader, (struct spec){.shape = usual, .rank = spec->rank});
    else
        spec->shape = read_long_shape(again, spec->rank, reader->arena);
    return spec->shape;
}

static bool read_offsets(struct reader *reader)
{
    struct json *json = reader->json;
    /* People paste whole header entries into NAME.json. The commit chooses the offsets. */
    if (reader->is_file)
        return json_skip(json, NULL);
    uint64_t offsets[2] = {0};
    if (read_numbers(json, offsets, COUNT_OF(offsets)) != COUNT_OF(offsets))
        json_fail(json, "expected two numbers");
    reader->entry->begin = offsets[0];
    reader->entry->end = offsets[1];
    return !json->failed || FAIL_IN("data_offsets");
}

static const struct field {
    const char *key;
    unsigned flag;
    bool (*read)(struct reader *);
} fields[] = {
    {"dtype", HAS_DTYPE, read_dtype},
    {"shape", HAS_SHAPE, read_shape},
    {"data_offsets", HAS_OFFSETS, read_offsets},
};

static bool read_extra(struct reader *reader, struct json_span key, struct buf *extra)
{
    struct json_span value;
    if (!json_skip(reader->json, &value))
        return false;
    if (reader->is_file && json_is(key, "name") && *value.at == '"') {
        const char *name = json_decode(value, reader->arena);
        if (!name)
            return false;
        if (reader->is_true_name(name)) {
            reader->entry->true_name = name;
            return true;
        }
    }
    buf_str(extra, extra->length ? "," : "");
    buf_add(extra, key.at, key.length);
    buf_char(extra, ':');
    buf_json_compact(extra, value, false);
    return buf_ok(extra);
}

static bool read_member(struct reader *reader, struct json_span key, struct buf *extra)
{
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (!json_is(key, field->key))
            continue;
        if (reader->seen & field->flag)
            return json_fail(reader->json, "\"%s\" is given twice", field->key);
        reader->seen |= field->flag;
        return field->read(reader);
    }
    return read_extra(reader, key, extra);
}

static bool read_object(struct reader *reader)
{
    AUTO_BUF struct buf extra = {0};
    struct json_span key;
    for (json_enter(reader->json, '{'); json_member(reader->json, &key);)
        if (!read_member(reader, key, &extra))
            return false;
    if (reader->json->failed)
        return false;
    unsigned needed = HAS_DTYPE | HAS_SHAPE | (reader->is_file ? 0 : HAS_OFFSETS);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (needed & fields[i].flag && !(reader->seen & fields[i].flag))
            return FAIL(EINVAL, "\"%s\" is missing", fields[i].key);
    if (!extra.length)
        return true;
    reader->entry->spec.extra = arena_strdup(reader->arena, extra.data);
    return reader->entry->spec.extra != NULL;
}

/* The reference also takes ["F32", [2], [0, 8]]. */
static bool read_array(struct reader *reader)
{
    struct json *json = reader->json;
    json_enter(json, '[');
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!json_element(json))
            return json_fail(json, "\"%s\" is missing", fields[i].key);
        if (!fields[i].read(reader))
            return false;
    }
    return json_element(json) ? json_fail(json, "expected three elements") : !json->failed;
}

bool entry_read(struct entry *entry, struct json *json, struct recent_shapes *shapes,
                struct arena *arena)
{
    *entry = (struct entry){0};
    struct reader reader = {json, arena, entry, shapes};
    return json_peek(json) == '[' ? read_array(&reader) : read_object(&reader);
}

bool entry_read_file(struct entry *entry, const char *text, size_t length,
                     bool (*is_true_name)(const char *), struct arena *arena)
{
    *entry = (struct entry){0};
    struct json json = json_open_typed(text, length);
    json.depth = 1; /* in the header it will be one level down */
    struct recent_shapes shapes = {0};
    struct reader reader = {&json,   arena,           entry,
                            &shapes, .is_file = true, .is_true_name = is_true_name};
    return read_object(&reader) && json_finish(&json);
}

void buf_entry(struct buf *buf, const struct spec *spec, uint64_t begin, uint64_t end)
{
    buf_str(buf, "{\"dtype\":");
    buf_json_stored(buf, spec->dtype->name);
    buf_str(buf, ",\"shape\":");
    buf_shape(buf, spec, ",");
    buf_str(buf, ",\"data_offsets\":[");
    buf_u64(buf, begin);
    buf_char(buf, ',');
    buf_u64(buf, end);
    buf_char(buf, ']');
    if (spec->extra) {
        buf_char(buf, ',');
        buf_str(buf, spec->extra);
    }
    buf_char(buf, '}');
}

void buf_entry_file(struct buf *buf, const struct spec *spec, const char *true_name)
{
    buf_str(buf, "{\"dtype\": ");
    buf_json_stored(buf, spec->dtype->name);
    buf_str(buf, ", \"shape\": ");
    buf_shape(buf, spec, ", ");
    if (spec->extra) {
        buf_str(buf, ", ");
        buf_json_compact(buf, (struct json_span){spec->extra, strlen(spec->extra)}, true);
    }
    if (true_name) {
        buf_str(buf, ", \"name\": ");
        buf_json_stored(buf, true_name);
    }
    buf_str(buf, "}\n");
}
