/*
 * One pass for each place that a number can have in a name, from the last to the first. A pass
 * joins the folds whose texts differ only in that number, so all before it is still plain text.
 */
#include "base/map.h"
#include "listing/rows.h"

enum {
    PLACES = 8,       /* later numbers of a name are plain text */
    MOST_DIGITS = 18, /* and so are longer ones */
    RANGES_IN_BRACES = 8,
    FEWEST_IN_WORD = 3, /* ln_1 and ln_2 are two things, and not a run */
    FEWEST_STEPPED = 4, /* for {0..6..2} */
};

struct number {
    const char *at;
    size_t length;
    uint64_t value;
};

/* A fold that has a number at the place of this pass. */
struct member {
    size_t fold, group;
    struct number number, to_number;
};

struct pass {
    struct rows *rows;
    VEC(struct member) members;
    struct map groups;
    size_t *joined_to; /* for each fold, the earliest one that it has been joined with */
    struct buf text;
    struct arena keys;
};

/* Moves on to the next number of the name. */
static bool next_number(struct number *number)
{
    const char *at = number->at + number->length;
    do {
        while (*at && !is_digit(*at))
            at++;
        *number = (struct number){at};
        for (; is_digit(*at); at++, number->length++)
            number->value = number->value * 10 + (uint64_t)(*at - '0');
    } while (number->length > MOST_DIGITS);
    return number->length;
}

static bool find_number(const char *name, size_t place, struct number *number)
{
    *number = (struct number){name};
    for (size_t passed = 0; passed <= place; passed++)
        if (!next_number(number))
            return false;
    return true;
}

static size_t count_places(const char *name)
{
    struct number number = {name};
    size_t count = 0;
    while (count < PLACES && next_number(&number))
        count++;
    return count;
}

/* Lengths keep the parts of a key apart, since a name can hold any character. */
static void add_surroundings(struct buf *key, const char *name, struct number number)
{
    size_t before = (size_t)(number.at - name), after = strlen(number.at + number.length);
    buf_u64(key, before);
    buf_char(key, ' ');
    buf_u64(key, after);
    buf_char(key, ' ');
    buf_add(key, name, before);
    buf_add(key, number.at + number.length, after);
}

static bool enrol(struct pass *pass, size_t position, size_t place)
{
    const struct fold_entry *text = &pass->rows->folds.items[position].text;
    struct member member = {position};
    struct buf *key = &pass->text;
    if (!find_number(text->name, place, &member.number))
        return true;
    const char *to = text->to;
    if (to && !find_number(to, place, &member.to_number))
        return true;
    buf_truncate(key, 0);
    buf_char(key, to ? '>' : '=');
    add_surroundings(key, text->name, member.number);
    if (to) {
        add_surroundings(key, to, member.to_number);
        buf_u64(key, member.to_number.value - member.number.value);
        buf_char(key, ' ');
    }
    buf_str(key, text->detail ? text->detail : "");
    if (!buf_ok(key))
        return false;
    member.group = map_get(&pass->groups, key->data);
    if (member.group == NOT_FOUND) {
        const char *kept = arena_strdup(&pass->keys, key->data);
        member.group = position;
        if (!kept || !map_add(&pass->groups, kept, position, NULL))
            return false;
    }
    return VEC_PUSH(&pass->members, member);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    if (a->group != b->group)
        return compare_u64(a->group, b->group);
    if (a->number.length != b->number.length)
        return compare_u64(a->number.length, b->number.length);
    return compare_u64(a->number.value, b->number.value);
}

static bool is_padded(struct number number)
{
    return number.length > 1 && *number.at == '0';
}

/* Whether a range that starts with `first` would spell `next` as it is written. */
static bool is_written_alike(struct number first, struct number next)
{
    return is_padded(first) ? next.length == first.length : !is_padded(next);
}

/* How many members, from the first on, one range can stand for. */
static size_t range_length(const struct member *first, const struct member *end)
{
    if (end - first < 2 || first[1].number.value <= first->number.value)
        return 1;
    uint64_t step = first[1].number.value - first->number.value;
    const struct member *next = first + 1;
    for (; next < end && next->number.value == next[-1].number.value + step; next++)
        if (!is_written_alike(first->number, next->number) ||
            !is_written_alike(first->to_number, next->to_number))
            break;
    size_t length = (size_t)(next - first);
    return step == 1 || length >= FEWEST_STEPPED ? length : 1;
}

static const char *spell(struct pass *pass, const struct member *first, const struct member *end,
                         bool second_name)
{
    const struct fold_entry *entry = &pass->rows->folds.items[first->fold].text;
    const char *name = second_name ? entry->to : entry->name;
    struct number place = second_name ? first->to_number : first->number;
    struct buf *text = &pass->text;
    buf_truncate(text, 0);
    buf_add(text, name, (size_t)(place.at - name));
    for (const struct member *low = first, *high; low < end; low = high + 1) {
        high = low + range_length(low, end) - 1;
        struct number from = second_name ? low->to_number : low->number;
        struct number to = second_name ? high->to_number : high->number;
        buf_printf(text, "%c%.*s", low == first ? '{' : ',', (int)from.length, from.at);
        if (high > low)
            buf_printf(text, "..%.*s", (int)to.length, to.at);
        if (high > low && low[1].number.value - low->number.value > 1)
            buf_printf(text, "..%" PRIu64, low[1].number.value - low->number.value);
    }
    buf_char(text, '}');
    buf_str(text, place.at + place.length);
    return buf_ok(text) ? arena_strdup(&pass->rows->arena, text->data) : NULL;
}

static bool join(struct pass *pass, const struct member *first, const struct member *end)
{
    struct fold *folds = pass->rows->folds.items;
    struct fold joined = {folds[first->fold].text};
    joined.text.name = spell(pass, first, end, false);
    if (!joined.text.name || (joined.text.to && !(joined.text.to = spell(pass, first, end, true))))
        return false;
    size_t earliest = first->fold;
    for (const struct member *member = first; member < end; member++) {
        earliest = member->fold < earliest ? member->fold : earliest;
        joined.count += folds[member->fold].count;
    }
    for (const struct member *member = first; member < end; member++)
        pass->joined_to[member->fold] = earliest;
    folds[earliest] = joined;
    return true;
}

static bool is_whole_part(const char *name, struct number number)
{
    bool starts_part = number.at == name || strchr("./", number.at[-1]);
    return starts_part && strchr("./", number.at[number.length]);
}

/* Scattered numbers take several folds, so that no line grows without bound. */
static bool join_group(struct pass *pass, const struct member *first, const struct member *end)
{
    const char *name = pass->rows->folds.items[first->fold].text.name;
    if (end - first < FEWEST_IN_WORD && !is_whole_part(name, first->number))
        return true;
    for (const struct member *next = first; first < end; first = next) {
        for (size_t ranges = 0; next < end && ranges < RANGES_IN_BRACES; ranges++)
            next += range_length(next, end);
        if (next - first > 1 && !join(pass, first, next))
            return false;
    }
    return true;
}

/* Afterwards `joined_to` holds the new position of each fold. */
static void close_gaps(struct pass *pass, size_t entry_count)
{
    struct rows *rows = pass->rows;
    size_t kept = 0;
    for (size_t i = 0; i < rows->folds.count; i++) {
        if (pass->joined_to[i] == i) {
            rows->folds.items[kept] = rows->folds.items[i];
            pass->joined_to[i] = kept++;
        } else {
            pass->joined_to[i] = pass->joined_to[pass->joined_to[i]];
        }
    }
    rows->folds.count = kept;
    for (size_t i = 0; i < entry_count; i++)
        rows->fold_of[i] = pass->joined_to[rows->fold_of[i]];
}

static void pass_free(struct pass *pass)
{
    free(pass->members.items);
    free(pass->joined_to);
    map_free(&pass->groups);
    buf_free(&pass->text);
    arena_free(&pass->keys);
}

static bool fold_place(struct rows *rows, size_t entry_count, size_t place)
{
    CLEANUP(pass_free) struct pass pass = {rows};
    pass.joined_to = mem_zeroed(rows->folds.count, sizeof *pass.joined_to);
    if (!pass.joined_to || !VEC_RESERVE(&pass.members, rows->folds.count))
        return false;
    for (size_t i = 0; i < rows->folds.count; i++) {
        pass.joined_to[i] = i;
        if (!enrol(&pass, i, place))
            return false;
    }
    VEC_SORT(&pass.members, compare_members);
    const struct member *members = pass.members.items;
    for (size_t first = 0, end = 0; first < pass.members.count; first = end) {
        while (end < pass.members.count && members[end].group == members[first].group)
            end++;
        if (!join_group(&pass, members + first, members + end))
            return false;
    }
    close_gaps(&pass, entry_count);
    return true;
}

bool rows_fold(struct rows *rows, bool wanted)
{
    size_t places = 0, entry_count = rows->folds.count;
    if (rows->failed || !(rows->fold_of = mem_zeroed(entry_count, sizeof *rows->fold_of)))
        return false;
    for (size_t i = 0; i < entry_count; i++) {
        rows->fold_of[i] = i;
        if (wanted)
            places = (size_t)max_u64(places, count_places(rows->folds.items[i].text.name));
    }
    while (places--)
        if (!fold_place(rows, entry_count, places))
            return false;
    return true;
}
