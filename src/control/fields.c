#include "control/fields.h"

#include <assert.h>

// clang-format off
static const char *const verbs[] = {
    [VERB_STATUS] = "status",
    [VERB_COMMIT] = "commit",
    [VERB_DISCARD] = "discard",
    [VERB_UNMOUNT] = "umount",
    [VERB_CAST] = "cast",
    [VERB_SET] = "set",
    [VERB_RENAME] = "rename",
    [VERB_MERGE] = "merge",
    [VERB_LOG] = "log",
    [VERB_UNDO] = "undo",
    [VERB_REDO] = "redo",
    [VERB_RESUMED] = "resumed",
    [VERB_CONVERT] = "convert",
    [VERB_LIVE_MODEL] = "live-model",
    [VERB_CONFIRM] = "confirm",
};

enum field_type { FLAG, NUMBER, TEXT, TEXTS, DTYPE };

#define FIELD(name)                                                                  \
    {#name, offsetof(struct request, name),                                          \
     _Generic((struct request){0}.name, bool: FLAG, uint64_t: NUMBER,                \
              const char *: TEXT, string_list: TEXTS, enum dtype_id: DTYPE)}

/* Every member of `struct request` but the verb. A name, once released, keeps its meaning. */
static const struct field {
    const char *name;
    size_t offset;
    enum field_type type;
} fields[] = {
    FIELD(json),
    FIELD(fold),
    FIELD(force),
    FIELD(discard),
    FIELD(keep),
    FIELD(has_seen_edits),
    FIELD(unattended),
    FIELD(backup),
    FIELD(in_place),
    FIELD(repair),
    FIELD(is_whole),
    FIELD(output),
    FIELD(shard_size),
    FIELD(umask),
    FIELD(carry),
    FIELD(accepted),
    FIELD(dtype),
    FIELD(globs),
    FIELD(excepts),
    FIELD(operands),
    FIELD(operand_paths),
    FIELD(has_axis),
    FIELD(axis),
    FIELD(dry_run),
    FIELD(merge.others),
    FIELD(merge.adapters),
    FIELD(merge.bases),
    FIELD(merge.methods),
    FIELD(merge.weights),
    FIELD(merge.densities),
    FIELD(opening.key),
    FIELD(opening.untie),
    FIELD(opening.verify),
    FIELD(opening.variant),
    FIELD(opening.dequantize),
    FIELD(count),
    FIELD(has_to_step),
    FIELD(to_step),
    FIELD(options),
    FIELD(model),
};
// clang-format on

static void write_text(struct buf *line, const struct field *field, const char *text)
{
    record_word(line, field->name);
    record_word(line, text);
}

static void write_number(struct buf *line, const struct field *field, uint64_t number)
{
    if (!number)
        return;
    record_word(line, field->name);
    record_number(line, number);
}

static void write_field(struct buf *line, const struct field *field, const void *value)
{
    switch (field->type) {
    case FLAG:
        write_number(line, field, *(const bool *)value);
        break;
    case NUMBER:
        write_number(line, field, *(const uint64_t *)value);
        break;
    case TEXT:
        if (*(const char *const *)value)
            write_text(line, field, *(const char *const *)value);
        break;
    case TEXTS:
        VEC_EACH (text, (const string_list *)value)
            write_text(line, field, *text);
        break;
    case DTYPE:
        if (*(const enum dtype_id *)value)
            write_text(line, field, dtypes[*(const enum dtype_id *)value].name);
        break;
    }
}

void fields_write(struct buf *line, const struct request *request)
{
    assert(request->verb < COUNT_OF(verbs) && verbs[request->verb]);
    record_word(line, verbs[request->verb]);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        write_field(line, field, (const char *)request + field->offset);
}

static bool fail_as_unknown(const char *name)
{
    return FAIL(EINVAL,
                "this mount is served by an older stfs, which does not know \"%s\"; nothing was "
                "changed",
                name);
}

static bool read_dtype(struct record *record, enum dtype_id *id)
{
    const char *name = record_next_word(record);
    const struct dtype *dtype = dtype_find_loosely(name);
    if (!dtype)
        return fail_as_unknown(name);
    *id = dtype->id;
    return true;
}

static bool read_value(struct record *record, enum field_type type, void *value)
{
    switch (type) {
    case FLAG:
        *(bool *)value = record_next_number(record);
        break;
    case NUMBER:
        *(uint64_t *)value = record_next_number(record);
        break;
    case TEXT:
        *(const char **)value = record_next_word(record);
        break;
    case TEXTS:
        return VEC_PUSH((string_list *)value, record_next_word(record));
    case DTYPE:
        return read_dtype(record, value);
    }
    return true;
}

static bool read_field(struct record *record, struct request *request)
{
    const char *name = record_next_word(record);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (str_eq(name, field->name))
            return read_value(record, field->type, (char *)request + field->offset);
    return fail_as_unknown(name);
}

static bool read_verb(struct record *record, enum verb *verb)
{
    const char *name = record_next_word(record);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (str_eq(name, verbs[i])) {
            *verb = (enum verb)i;
            return true;
        }
    }
    return fail_as_unknown(name);
}

bool fields_read(struct record *record, struct request *request)
{
    if (!read_verb(record, &request->verb))
        return false;
    while (record_has_more(record))
        if (!read_field(record, request))
            return false;
    return true;
}

void request_free(struct request *request)
{
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (field->type == TEXTS)
            free(((string_list *)((char *)request + field->offset))->items);
}
