#include "review/config/statements.h"

#include <ctype.h>

#include "arch/config.h"
#include "base/path.h"

/* No setting that concerns tensors lies deeper or has a longer key, and labels can be many. */
enum { KEY_SIZE = 256, LIST_LIMIT = 4096 };

struct reading {
    struct statements *statements;
    struct json json;
    bool is_after;
};

static bool record(struct reading *reading, const struct statement *place, struct stated stated)
{
    struct statements *all = reading->statements;
    uint32_t position = map_get(&all->by_key, place->key);
    if (position == NOT_FOUND) {
        position = (uint32_t)all->list.count;
        if (!VEC_PUSH(&all->list, *place) || !map_add(&all->by_key, place->key, position, NULL))
            return false;
    }
    struct statement *statement = &all->list.items[position];
    *(reading->is_after ? &statement->after : &statement->before) = stated;
    return true;
}

static bool read_value(struct reading *reading, const struct statement *place);

static bool read_member(struct reading *reading, const struct statement *above,
                        struct json_span name)
{
    /* What lies inside such an object is no setting of the model. */
    bool is_opaque = above->role == KEY_ARCHITECTURE || strstr(above->name, "label");
    if (is_opaque || strlen(above->key) + name.length > KEY_SIZE)
        return json_skip(&reading->json, NULL);
    struct statement place = {arena_printf(&reading->statements->arena, "%s%s%.*s", above->key,
                                           *above->key ? "/" : "", (int)name.length - 2,
                                           name.at + 1)};
    if (!place.key)
        return false;
    place.name = path_name(place.key);
    place.role = above->role == KEY_QUANTISATION ? above->role : key_role(place.name);
    place.scope = scope_of(place.key);
    enum side own = scope_of(place.name).side;
    place.scope.side = own ? own : place.scope.side;
    return read_value(reading, &place);
}

static bool read_entry(struct reading *reading, const struct statement *list, uint64_t index)
{
    if (index >= LIST_LIMIT || list->is_entry || list->role == KEY_ARCHITECTURE)
        return json_skip(&reading->json, NULL);
    struct statement place = *list;
    place.is_entry = true;
    place.key = arena_printf(&reading->statements->arena, "%s/%" PRIu64, list->key, index);
    return place.key && read_value(reading, &place);
}

static bool read_value(struct reading *reading, const struct statement *place)
{
    struct json *json = &reading->json;
    struct json_span name;
    char first = json_peek(json);
    struct stated stated = {{json->at}};
    bool ok = true;
    if (first == '{') {
        for (json_enter(json, '{'); ok && json_member(json, &name); stated.number++)
            ok = read_member(reading, place, name);
    } else if (first == '[') {
        for (json_enter(json, '['); ok && json_element(json); stated.number++)
            ok = read_entry(reading, place, stated.number);
    } else {
        ok = json_skip(json, NULL);
    }
    if (!ok || json->failed)
        return false;
    stated.text.length = (size_t)(json->at - stated.text.at);
    bool is_whole = strspn(stated.text.at, "0123456789") == stated.text.length;
    if (is_whole)
        stated.number = strtoull(stated.text.at, NULL, 10);
    stated.is_number = (is_whole || str_eq(place->name, LABELS_KEY)) && stated.number;
    return record(reading, place, stated);
}

static bool read_text(struct statements *statements, struct buf *text, bool is_after)
{
    if (!buf_ok(text))
        return false;
    struct reading reading = {statements, config_open(config_span(text)), is_after};
    return read_value(&reading, &(struct statement){"", ""}) && json_finish(&reading.json);
}

bool statements_read(struct statements *statements)
{
    return read_text(statements, &statements->after, true) &&
           read_text(statements, &statements->before, false);
}

void statements_free(struct statements *statements)
{
    free(statements->list.items);
    map_free(&statements->by_key);
    buf_free(&statements->before);
    buf_free(&statements->after);
    arena_free(&statements->arena);
    *statements = (struct statements){0};
}

const struct statement *statement_find(const struct statements *statements, const char *key)
{
    uint32_t position = map_get(&statements->by_key, key);
    return position == NOT_FOUND ? NULL : &statements->list.items[position];
}

const struct statement *statement_entry(const struct statements *statements,
                                        const struct statement *list, uint64_t index)
{
    char key[PATH_MAX];
    return path_format(key, "%s/%" PRIu64, list->key, index) ? statement_find(statements, key)
                                                             : NULL;
}

size_t statement_home(const struct statement *statement)
{
    return (size_t)(path_name(statement->key) - statement->key);
}

bool statements_are_siblings(const struct statement *a, const struct statement *b)
{
    size_t home = statement_home(a);
    return statement_home(b) == home && strncmp(a->key, b->key, home) == 0;
}

bool stated_equal(struct stated a, struct stated b)
{
    size_t i = 0, j = 0;
    for (;; i++, j++) {
        while (i < a.text.length && isspace((unsigned char)a.text.at[i]))
            i++;
        while (j < b.text.length && isspace((unsigned char)b.text.at[j]))
            j++;
        if (i == a.text.length || j == b.text.length)
            return i == a.text.length && j == b.text.length;
        if (a.text.at[i] != b.text.at[j])
            return false;
    }
}
