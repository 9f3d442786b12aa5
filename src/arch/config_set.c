#include "arch/config_set.h"

/* Where a key is in an object, or would be added. */
struct place {
    struct json_span key, value; /* of its last member, which is the one that counts */
    const char *before;          /* where the member before that ends, or else `opening` */
    const char *next;            /* where the member after it starts, or NULL */
    const char *opening, *end;   /* behind the brace, and behind the last member */
    struct json_span lead;       /* the white space before the first member */
};

struct style {
    struct json_span lead; /* what starts a line of this depth; empty for one long line */
    struct json_span unit; /* what each depth adds to that */
};

static struct json_span span_between(const char *from, const char *to)
{
    return (struct json_span){from, (size_t)(to - from)};
}

static bool find_place(struct place *place, struct json_span object, const char *key, size_t length)
{
    AUTO_ARENA struct arena arena = {0};
    struct json json = config_open(object);
    struct json_span name, value;
    json_enter(&json, '{');
    *place = (struct place){.opening = json.at, .end = json.at, .lead = {json.at}};
    while (json_member(&json, &name) && json_skip(&json, &value)) {
        const char *decoded = json_decode(name, &arena);
        if (!decoded)
            return false;
        if (place->end == place->opening)
            place->lead = span_between(place->opening, name.at);
        if (place->key.at && !place->next)
            place->next = name.at;
        if (strlen(decoded) == length && memcmp(decoded, key, length) == 0) {
            place->key = name;
            place->value = value;
            place->before = place->end;
            place->next = NULL;
        }
        place->end = value.at + value.length;
    }
    return json_finish(&json);
}

static bool find_object(struct json_span *object, const char *path)
{
    for (const char *key = path; *key;) {
        struct place place;
        size_t length = strcspn(key, ".");
        if (!find_place(&place, *object, key, length))
            return false;
        if (!place.value.at || *place.value.at != '{')
            return FAIL(EINVAL, "it has no object \"%.200s\"", path);
        *object = place.value;
        key += length + (key[length] == '.');
    }
    return true;
}

static bool has_newline(struct json_span span)
{
    return span.length && memchr(span.at, '\n', span.length);
}

static void add_line_start(struct buf *out, struct style style, unsigned depth)
{
    buf_add(out, style.lead.at, style.lead.length);
    while (depth--)
        buf_add(out, style.unit.at, style.unit.length);
}

/* As Python's json.dump() does with an indent. */
static void add_indented(struct buf *out, struct json *json, struct style style)
{
    struct json_span span;
    char opening = json_peek(json);
    if (opening != '{' && opening != '[') {
        if (json_skip(json, &span))
            buf_add(out, span.at, span.length);
        return;
    }
    size_t count = 0;
    buf_char(out, opening);
    json_enter(json, opening);
    while (opening == '{' ? json_member(json, &span) : json_element(json)) {
        buf_str(out, count++ ? "," : "");
        add_line_start(out, style, json->depth);
        if (opening == '{')
            buf_printf(out, "%.*s: ", (int)span.length, span.at);
        add_indented(out, json, style);
    }
    if (count)
        add_line_start(out, style, json->depth);
    buf_char(out, opening == '{' ? '}' : ']');
}

static bool add_value(struct buf *out, const struct buf *text, const struct place *place,
                      const char *value)
{
    struct json_span span = {value, strlen(value)}, old = place->value;
    struct json json = config_open(span);
    struct place top;
    bool was_on_one_line =
        old.at && strchr("[{", *old.at) && config_value_is_on(old) && !has_newline(old);
    if (!find_place(&top, config_span(text), "", 0))
        return false;
    if (was_on_one_line || !has_newline(place->lead) || !has_newline(top.lead)) {
        buf_json_compact(out, span, strstr(text->data, "\": "));
        json_skip(&json, NULL);
    } else {
        const char *indent = (const char *)memrchr(top.lead.at, '\n', top.lead.length) + 1;
        struct style style = {place->lead, span_between(indent, top.lead.at + top.lead.length)};
        add_indented(out, &json, style);
    }
    return json_finish(&json);
}

static bool splice(struct buf *text, struct json_span old, struct buf *with)
{
    AUTO_BUF struct buf new = {0};
    if (!buf_ok(with))
        return false;
    buf_add(&new, text->data, (size_t)(old.at - text->data));
    buf_add(&new, with->data, with->length);
    buf_str(&new, old.at + old.length);
    if (!buf_ok(&new))
        return false;
    buf_free(text);
    *text = new;
    new = (struct buf){0};
    return true;
}

/* A member goes with the comma behind it, or if it is the last, with the one before it. */
static struct json_span whole_member(const struct place *place)
{
    return place->next ? span_between(place->key.at, place->next)
                       : span_between(place->before, place->end);
}

/* All of that key go, since an earlier one would count in the last one's place. */
static bool remove_members(struct buf *text, struct json_span object, const char *key)
{
    AUTO_BUF struct buf nothing = {0};
    size_t start = (size_t)(object.at - text->data), outside = text->length - object.length;
    struct place place;
    while (find_place(&place, object, key, strlen(key))) {
        if (!place.key.at)
            return true;
        if (!splice(text, whole_member(&place), &nothing))
            return false;
        object = (struct json_span){text->data + start, text->length - outside};
    }
    return false;
}

static void add_key(struct buf *out, const struct buf *text, const struct place *place,
                    const char *key)
{
    const char *space = strstr(text->data, "\": ") ? " " : "";
    if (place->end != place->opening)
        buf_printf(out, ",%s", place->lead.length ? "" : space);
    buf_add(out, place->lead.at, place->lead.length);
    buf_json_stored(out, key);
    buf_printf(out, ":%s", space);
}

bool config_set(struct buf *text, const char *object, const char *key, const char *json)
{
    AUTO_BUF struct buf new = {0};
    struct json_span members = config_span(text);
    struct place place;
    if (!config_check(text) || !find_object(&members, object) ||
        !find_place(&place, members, key, strlen(key)))
        return false;
    if (!json)
        return remove_members(text, members, key);
    if (!place.key.at)
        add_key(&new, text, &place, key);
    return add_value(&new, text, &place, json) &&
           splice(text, place.key.at ? place.value : (struct json_span){place.end}, &new);
}
