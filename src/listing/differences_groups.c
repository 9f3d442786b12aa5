/* `stfs diff --depth`: the differences, summed by the starts of their names. */
#include <math.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "listing/differences.h"
#include "listing/distances.h"
#include "listing/inventory.h"
#include "listing/table.h"

enum kind { CHANGED, RETYPED, RESHAPED, MOVED, ADDED, REMOVED, UNKNOWN, KINDS };
static const char *const kind_words[KINDS] = {"changed", "retyped", "reshaped", "moved",
                                              "added",   "removed", "unknown"};

struct group {
    const char *name;
    size_t counts[KINDS];
    struct distance worst;
};

struct groups {
    uint64_t depth;
    VEC(struct group) list;
    struct map by_name;
    struct arena arena;
    bool failed;
};

static void groups_free(struct groups *groups)
{
    free(groups->list.items);
    map_free(&groups->by_name);
    arena_free(&groups->arena);
}
#define AUTO_GROUPS CLEANUP(groups_free)

static void count(struct groups *groups, const char *name, enum kind kind,
                  const struct distance *distance)
{
    const char *start = arena_copy(&groups->arena, name, length_of_parts(name, groups->depth));
    uint32_t at;
    groups->failed = groups->failed || !start || !VEC_RESERVE(&groups->list, 1) ||
                     !map_add(&groups->by_name, start, groups->list.count, &at);
    if (groups->failed)
        return;
    if (at == NOT_FOUND) {
        at = (uint32_t)groups->list.count++;
        groups->list.items[at] = (struct group){start, .worst = NO_DISTANCE};
    }
    groups->list.items[at].counts[kind]++;
    if (distance)
        take_worst(&groups->list.items[at].worst, distance);
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(((const struct group *)left)->name, ((const struct group *)right)->name);
}

/* If the tensors are sorted by their errors, so are the groups that they begin. */
static struct groups sum_up(const struct differences *found)
{
    const struct comparison *net = &found->net;
    struct groups groups = {found->depth};
    VEC_EACH (tensor, &net->tensors) {
        if (tensor->changed)
            count(&groups, tensor->before->name, CHANGED, &tensor->distance);
        if (tensor->retyped)
            count(&groups, tensor->before->name, RETYPED, NULL);
        if (tensor->reshaped)
            count(&groups, tensor->before->name, RESHAPED, NULL);
    }
    VEC_EACH (move, &net->moved)
        count(&groups, move->before->name, MOVED, NULL);
    VEC_EACH (name, &net->added)
        count(&groups, *name, ADDED, NULL);
    VEC_EACH (name, &net->removed)
        count(&groups, *name, REMOVED, NULL);
    VEC_EACH (name, &net->uncompared)
        count(&groups, *name, UNKNOWN, NULL);
    if (!found->is_sorted)
        VEC_SORT(&groups.list, compare_names);
    return groups;
}

void buf_groups_text(struct buf *out, const struct differences *found)
{
    AUTO_GROUPS struct groups groups = sum_up(found);
    AUTO_BUF struct buf table = {0};
    size_t totals[KINDS] = {0};
    char alignments[1 + KINDS + MOST_MEASURES + 1] = "l";
    bool has_nonfinite = false;
    VEC_EACH (group, &groups.list) {
        for (enum kind kind = 0; kind < KINDS; kind++)
            totals[kind] += group->counts[kind];
        has_nonfinite |= group->worst.nonfinite > 0;
    }
    buf_str(&table, "NAME");
    for (enum kind kind = 0; kind < KINDS; kind++) {
        if (!totals[kind])
            continue;
        alignments[strlen(alignments)] = 'r';
        buf_char(&table, '\t');
        for (const char *letter = kind_words[kind]; *letter; letter++)
            buf_char(&table, (char)(*letter - 'a' + 'A'));
    }
    size_t measures = totals[CHANGED] ? buf_distance_headings(&table, has_nonfinite) : 0;
    memset(alignments + strlen(alignments), 'r', measures);
    buf_char(&table, '\n');
    VEC_EACH (group, &groups.list) {
        buf_cut(&table, group->name, LONGEST_DIFFERING_NAME, buf_printable);
        for (enum kind kind = 0; kind < KINDS; kind++)
            if (totals[kind])
                buf_printf(&table, "\t%zu", group->counts[kind]);
        if (measures)
            buf_distance_cells(&table, &group->worst, has_nonfinite);
        buf_char(&table, '\n');
    }
    out->failed |= groups.failed;
    if (groups.list.count)
        buf_fitted_table(out, &table, (struct table_fit){alignments, found->width});
}

void json_put_groups(struct buf *out, const char *key, const struct differences *found)
{
    AUTO_GROUPS struct groups groups = sum_up(found);
    out->failed |= groups.failed;
    json_begin_list(out, key);
    VEC_EACH (group, &groups.list) {
        json_begin_object(out, NULL);
        json_put_text(out, "name", group->name);
        for (enum kind kind = 0; kind < KINDS; kind++)
            json_put_count(out, kind_words[kind], group->counts[kind]);
        json_put_distance(out, &group->worst);
        json_end_object(out);
    }
    json_end_list(out);
}
