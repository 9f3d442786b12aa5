/* What a config states, before the edits and after them. */
#pragma once

#include "arch/keys.h"
#include "arch/names.h"
#include "base/json.h"
#include "base/map.h"
#include "review/moment.h"

struct stated {
    struct json_span text; /* without `at` if the config lacks the key */
    bool is_number;        /* a whole one above zero */
    uint64_t number;       /* that, or the length of a list or an object */
};

struct statement {
    const char *key;  /* as in "text_config/vocab_size" or "depths/2" */
    const char *name; /* its last part that is no index */
    bool is_entry;    /* of a list */
    enum key_role role;
    struct scope scope;
    struct stated before, after;
};

struct statements {
    VEC(struct statement) list;
    struct map by_key;
    struct buf before, after; /* the texts */
    struct arena arena;
};

/* Reads the two texts, which the caller has filled in. Fails with EINVAL if one is malformed. */
MUST_CHECK bool statements_read(struct statements *statements);
void statements_free(struct statements *statements);

/* NULL if neither text has the key. */
const struct statement *statement_find(const struct statements *statements, const char *key);
/* The same for an entry of a list. */
const struct statement *statement_entry(const struct statements *statements,
                                        const struct statement *list, uint64_t index);
/* The length of the part of its key that names the object that it lies in. */
size_t statement_home(const struct statement *statement);
/* Whether they lie in the same object. */
bool statements_are_siblings(const struct statement *a, const struct statement *b);

/* White space does not count. */
bool stated_equal(struct stated a, struct stated b);

/* The statement may be NULL. */
static inline struct stated stated_at(const struct statement *statement, enum moment moment)
{
    if (!statement)
        return (struct stated){0};
    return moment == BEFORE ? statement->before : statement->after;
}

static inline bool statement_has_changed(const struct statement *statement)
{
    return !stated_equal(statement->before, statement->after);
}

static inline bool stated_starts(struct stated stated, char first)
{
    return stated.text.at && *stated.text.at == first;
}
