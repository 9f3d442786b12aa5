#include "control/fields.h"

// clang-format off
enum field_type { FLAG, NUMBER, TEXT, TEXTS, DTYPE };

#define FIELD(name)                                                                  \
    {#name, offsetof(struct request, name),                                          \
     _Generic((struct request){0}.name, bool: FLAG, uint64_t: NUMBER,                \
              const char *: TEXT, string_list: TEXTS, enum dtype_id: DTYPE)}

/* The members of `struct request` that all verbs share. A name, once released, keeps its meaning. */
static const struct field {
    const char *name;
    size_t offset;
    enum field_type type;
} fields[] = {
    FIELD(json),
    FIELD(fold),
    FIELD(depth),
    FIELD(width),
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
    FIELD(part_paths),
    FIELD(part_models),
    FIELD(dry_run),
    FIELD(commit),
    FIELD(opening.key),
    FIELD(opening.untie),
    FIELD(opening.verify),
    FIELD(opening.variant),
    FIELD(opening.dequantize),
    FIELD(options),
    FIELD(model),
};
// clang-format on

static void write_text(struct buf *line, const char *name, const char *text)
{
    record_word(line, name);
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
            write_text(line, field->name, *(const char *const *)value);
        break;
    case TEXTS:
        VEC_EACH (text, (const string_list *)value)
            write_text(line, field->name, *text);
        break;
    case DTYPE:
        if (*(const enum dtype_id *)value)
            write_text(line, field->name, dtypes[*(const enum dtype_id *)value].name);
        break;
    }
}

void fields_write(struct buf *line, const struct request *request)
{
    const struct command *verb = request_find_verb(request->verb);
    assert(verb);
    record_word(line, verb->name);
    PARAMETER_EACH (parameter, verb)
        VEC_EACH (text, &request->arguments[parameter - verb->parameters])
            write_text(line, parameter->name, *text);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        write_field(line, field, (const char *)request + field->offset);
}

static bool fail_as_unknown(const char *name)
{
    return FAIL(EINVAL,
                "this mount is served by another version of stfs, which does not know "
                "\"%s\"; " REMOUNT_ADVICE,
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

static bool read_field(struct record *record, const struct command *verb, struct request *request)
{
    const char *name = record_next_word(record);
    PARAMETER_EACH (parameter, verb)
        if (str_eq(name, parameter->name))
            return read_value(record, TEXTS, &request->arguments[parameter - verb->parameters]);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (str_eq(name, field->name))
            return read_value(record, field->type, (char *)request + field->offset);
    return fail_as_unknown(name);
}

/* A verb counts on the operands that a command line must have. */
static bool check_operands(const struct command *verb, const struct request *request)
{
    size_t position = 1;
    PARAMETER_EACH (parameter, verb) {
        if (parameter_is_flag(parameter) || position++ >= verb->min_operands)
            continue;
        bool is_glob = parameter->kind == PARAMETER_GLOB;
        if (is_glob ? !request->globs.count
                    : !request->arguments[parameter - verb->parameters].count)
            return FAIL(EINVAL,
                        "this mount is served by another version of stfs, which needs a "
                        "%s; " REMOUNT_ADVICE,
                        parameter->name);
    }
    return true;
}

bool fields_read(struct record *record, struct request *request)
{
    const char *name = record_next_word(record);
    const struct command *verb = request_find_verb(name);
    if (!verb)
        return fail_as_unknown(name);
    request->verb = verb->name;
    while (record_has_more(record))
        if (!read_field(record, verb, request))
            return false;
    return check_operands(verb, request);
}

void request_free(struct request *request)
{
    arena_free(&request->arena);
    for (size_t i = 0; i < PARAMETERS_MAX; i++)
        free(request->arguments[i].items);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (field->type == TEXTS)
            free(((string_list *)((char *)request + field->offset))->items);
}
