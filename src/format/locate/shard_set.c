#include "format/locate/shard_set.h"

#include "format/index.h"

#define DIGITS "0123456789"
#define OF "-of-"

/* PREFIX-NUMBER-of-TOTAL.TAIL */
struct numbered {
    int prefix_length;
    const char *of, *tail;
    unsigned long number, total;
};

static bool parse(const char *name, struct numbered *parts)
{
    for (const char *of = strstr(name, OF); of; of = strstr(of + 1, OF)) {
        const char *number = of, *total = of + strlen(OF);
        while (number > name && strchr(DIGITS, number[-1]))
            number--;
        const char *tail = total + strspn(total, DIGITS);
        if (number == of || tail == total)
            continue;
        int prefix_length = (int)(number - name);
        if (prefix_length && strchr("-_.", number[-1]))
            prefix_length--;
        *parts = (struct numbered){prefix_length, of, tail, strtoul(number, NULL, 10),
                                   strtoul(total, NULL, 10)};
        return true;
    }
    return false;
}

bool is_numbered_shard(const char *name)
{
    struct numbered parts;
    return parse(name, &parts) && parts.total > 1;
}

/* The name that the weights would have as one file. */
static bool unsharded_name(PATH_OUT(whole), const char *name, const struct numbered *parts)
{
    if (!path_format(whole, "%.*s", parts->prefix_length, name))
        return false;
    /* Some writers say model.safetensors-00001-of-00002.safetensors. */
    if (ends_with(whole, parts->tail))
        return true;
    return path_format(whole, "%s%s", *whole ? whole : "model", parts->tail);
}

/* The index of the variant model.fp16.safetensors is model.safetensors.index.fp16.json. */
static bool index_name_of(PATH_OUT(index), const char *whole)
{
    const char *variant = strchr(whole, '.'), *ending = strrchr(whole, '.');
    if (variant == ending || strstr(whole, "model.") != variant - strlen("model"))
        return path_format(index, "%s" INDEX_SUFFIX, whole);
    return path_format(index, "%.*s%s.index%.*s.json", (int)(variant - whole), whole, ending,
                       (int)(ending - variant), variant);
}

bool shard_set_index_name(PATH_OUT(index), const char *shard)
{
    char whole[PATH_MAX];
    struct numbered parts;
    if (!parse(shard, &parts))
        return FAIL(EINVAL, "%s is no numbered shard", shard);
    if (!unsharded_name(whole, shard, &parts))
        return false;
    return index_name_of(index, whole);
}

static bool belongs_to(const char *index, const char *name, struct numbered *parts)
{
    char whole[PATH_MAX], usual[PATH_MAX];
    if (!parse(name, parts) || parts->number > parts->total)
        return false;
    if (!unsharded_name(whole, name, parts) || !index_name_of(usual, whole))
        return false;
    if (str_eq(index, usual))
        return true;
    return starts_with(index, whole) && str_eq(index + strlen(whole), INDEX_SUFFIX);
}

struct member {
    const char *name;
    struct numbered parts;
};

static int compare_sets(const struct member *a, const struct member *b)
{
    return strcmp(a->parts.of, b->parts.of);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = compare_sets(a, b);
    return order ? order : compare_u64(a->parts.number, b->parts.number);
}

/* Each number up to the total must be there once. Some writers start at 0, and most at 1. */
static bool is_complete(const struct member *set, size_t count)
{
    unsigned long first = set->parts.number;
    for (size_t i = 0; i < count; i++)
        if (set[i].parts.number != first + i)
            return false;
    return first <= 1 && set->parts.total && set[count - 1].parts.number == set->parts.total;
}

bool shard_set_find(const char *index, struct listing *shards)
{
    char folder[PATH_MAX];
    path_folder(folder, index);
    if (!io_list(folder, shards))
        return false;
    AUTO_FREE struct member *members = mem_zeroed(shards->names.count, sizeof *members);
    if (!members)
        return false;
    size_t count = 0;
    VEC_EACH (name, &shards->names)
        if (belongs_to(path_name(index), *name, &members[count].parts))
            members[count++].name = *name;
    qsort(members, count, sizeof *members, compare_members);

    size_t complete_sets = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_sets(&members[first], &members[end]))
            end++;
        if (!is_complete(members + first, end - first))
            continue;
        complete_sets++;
        shards->names.count = end - first;
        for (size_t i = first; i < end; i++)
            shards->names.items[i - first] = members[i].name;
    }
    if (complete_sets != 1)
        shards->names.count = 0;
    return true;
}
