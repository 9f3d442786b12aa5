/*
 * A pickle read as data. A call becomes a record of what would have been called, and a global
 * becomes its name, so nothing is ever looked up or run. The values may form cycles.
 */
#pragma once

#include "base/io.h"

enum { TEXT_LIMIT = 4096 };

enum value_kind {
    PICKLED_OTHER, /* of no use here: a float or a huge integer */
    PICKLED_NONE,
    PICKLED_BOOL,
    PICKLED_INTEGER,
    PICKLED_BYTES,     /* left in the file, at its `span` */
    PICKLED_LONG_TEXT, /* so is a text over the limit */
    PICKLED_TEXT,
    PICKLED_GLOBAL, /* its text is "module.name" */
    /* The rest have items. */
    PICKLED_TUPLE,
    PICKLED_LIST,       /* or a set */
    PICKLED_DICT,       /* keys and values in turn */
    PICKLED_PERSISTENT, /* one item: the id of something that is stored outside the pickle */
    PICKLED_CALL,
};

/* The items of a call. Those that the pickle never sets are None. */
enum { CALL_FUNCTION, CALL_ARGUMENTS, CALL_STATE, CALL_LIST, CALL_DICT, CALL_ITEMS };

/* A range of the file. */
struct file_range {
    uint64_t offset, size;
};

struct value {
    uint8_t kind;
    uint8_t marks;  /* for whoever walks the values */
    uint32_t count; /* of items, or of the bytes of a text, which may hold NUL */
    union {
        int64_t integer;
        const char *text;
        const struct file_range *span;
        struct value **items;
    };
};

typedef VEC(struct value *) value_list;

/* Owns the values of any number of pickles, which share its limits. All zeros is an empty one. */
struct pickle_heap {
    value_list persistent; /* every PICKLED_PERSISTENT, in order */
    uint64_t memory, opcodes, spans;
    struct arena arena;
};

/* Reads the pickle at `*offset`, which must end by `end`, and moves `*offset` behind it. */
MUST_CHECK struct value *pickle_read(struct pickle_heap *heap, struct file file, uint64_t *offset,
                                     uint64_t end);
void pickle_heap_free(struct pickle_heap *heap);

/* Where the file has a string of bytes. */
struct pickled_bytes {
    uint64_t offset, size;
    bool as_latin1; /* see latin1.h */
};

/* Whether the value is a string of bytes, in any of the forms that pickle has for one. */
bool value_bytes(const struct value *value, struct pickled_bytes *bytes);

static inline bool value_has_items(const struct value *value)
{
    return value->kind >= PICKLED_TUPLE;
}

static inline bool value_is_sequence(const struct value *value)
{
    return value->kind == PICKLED_TUPLE || value->kind == PICKLED_LIST;
}

static inline bool value_is_text(const struct value *value, const char *text)
{
    return value->kind == PICKLED_TEXT && value->count == strlen(text) && str_eq(value->text, text);
}

/* NULL if the call has no such argument. */
static inline struct value *value_argument(const struct value *call, size_t position)
{
    const struct value *arguments = call->items[CALL_ARGUMENTS];
    return arguments->kind == PICKLED_TUPLE && position < arguments->count
               ? arguments->items[position]
               : NULL;
}

/* The name of the global that `value` calls, or "". */
static inline const char *value_callee(const struct value *value)
{
    return value->kind == PICKLED_CALL && value->items[CALL_FUNCTION]->kind == PICKLED_GLOBAL
               ? value->items[CALL_FUNCTION]->text
               : "";
}
