#include "format/index.h"

#include "base/text.h"

/* What `transformers` writes, with the totals and the map still to be filled in. */
static const char blank_index[] = "{\n"
                                  "  \"metadata\": {\n"
                                  "    \"total_parameters\": 0,\n"
                                  "    \"total_size\": 0\n"
                                  "  },\n"
                                  "  \"weight_map\": {}\n"
                                  "}\n";

bool index_add_row(struct index_update *update, struct index_row row, const struct spec *spec,
                   uint64_t size)
{
    update->rows[update->count++] = row;
    return add_to_total(&update->total_size, size) &&
           add_to_total(&update->parameters_after, count_parameters(spec));
}

static void add_span(struct buf *out, struct json_span span, const char *fallback)
{
    buf_add(out, span.at ? span.at : fallback, span.at ? span.length : strlen(fallback));
}

static bool is_sorted(const struct index *index)
{
    for (size_t i = 1; i < index->entries.count; i++)
        if (strcmp(index->entries.items[i - 1].name, index->entries.items[i].name) > 0)
            return false;
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct index_row *)a)->name, ((const struct index_row *)b)->name);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct index_row *a = left, *b = right;
    return a->rank != b->rank ? compare_u64(a->rank, b->rank)
                              : compare_u64(a->position, b->position);
}

/* A sorted index stays sorted. Any other keeps its order, with new names by their neighbours. */
static void order_rows(const struct index *old, struct index_update *update)
{
    bool by_name = is_sorted(old);
    for (uint32_t i = 0; !by_name && i < update->count; i++) {
        struct index_row *row = &update->rows[i];
        row->position = i;
        row->rank = row->old_name ? map_get(&old->by_name, row->old_name) : NOT_FOUND;
        if (row->rank == NOT_FOUND)
            row->rank = i ? row[-1].rank : 0;
    }
    if (update->count)
        qsort(update->rows, update->count, sizeof *update->rows,
              by_name ? compare_names : compare_ranks);
}

/* An index of one tensor shows no comma, but its other white space tells how one would look. */
static void add_comma(struct buf *out, const struct index *old)
{
    if (old->comma.at || !old->opening.at) {
        add_span(out, old->comma, ",\n    ");
        return;
    }
    struct json_span model = old->opening.length > 1 ? old->opening : old->colon;
    buf_char(out, ',');
    for (size_t i = 0; i < model.length; i++)
        if (model.at[i] != '{' && model.at[i] != ':')
            buf_char(out, model.at[i]);
}

static void add_weight_map(struct buf *out, const struct index *old,
                           const struct index_update *update)
{
    if (!update->count) {
        buf_str(out, "{}");
        return;
    }
    for (size_t i = 0; i < update->count; i++) {
        const struct index_row *row = &update->rows[i];
        if (i)
            add_comma(out, old);
        else
            add_span(out, old->opening, "{\n    ");
        uint32_t known = map_get(&old->by_name, row->name);
        if (known == NOT_FOUND)
            buf_json_stored(out, row->name);
        else
            add_span(out, old->entries.items[known].key, "");
        add_span(out, old->colon, ": ");
        buf_json_stored(out, row->shard);
    }
    add_span(out, old->closing, "\n  }");
}

/* Some writers store totals as strings or as 1234.0; each stays in its form. */
static void add_total(struct buf *out, struct json_span old, uint64_t added, uint64_t removed,
                      bool relative)
{
    size_t quote = *old.at == '"';
    size_t digits = strspn(old.at + quote, "0123456789");
    const char *rest = old.at + quote + digits, *end = old.at + old.length;
    struct json number = json_open(old.at + quote, digits);
    uint64_t total;
    bool plain = rest + strspn(rest, ".0\"") >= end && json_u64(&number, &total);
    if (!plain || !add_u64(relative ? total : 0, added, &total) || total < removed) {
        buf_add(out, old.at, old.length);
        return;
    }
    buf_add(out, old.at, quote);
    buf_u64(out, total - removed);
    buf_add(out, rest, (size_t)(end - rest));
}

/* Takes off the comma and the white space that led up to a last member that is left out. */
static void drop_separator(struct buf *out)
{
    size_t length = out->failed ? 0 : out->length;
    while (length && strchr(", \t\r\n", out->data[length - 1]))
        length--;
    buf_truncate(out, length);
}

/* Deals with the note that starts at `*at`, if it was a tie that has changed or gone. */
static bool rewrite_tie(struct buf *out, const struct index *old, const struct index_update *update,
                        const struct index_note *note, const char **at)
{
    AUTO_ARENA struct arena arena = {0};
    const char *key = json_decode(note->key, &arena);
    if (!key)
        return last_error()->code == EINVAL;
    const char *before = metadata_get(update->ties_before, key);
    const char *after = metadata_get(update->ties_after, key);
    if (!before || (after && str_eq(before, after)))
        return true;
    *at = note->value.at + note->value.length;
    if (after) {
        buf_add(out, note->key.at, (size_t)(note->value.at - note->key.at));
        buf_json_stored(out, after);
    } else if (note + 1 < old->notes.items + old->notes.count) {
        *at = note[1].key.at;
    } else {
        drop_separator(out);
    }
    return true;
}

static bool rewrite(struct buf *out, const struct index *old, struct index_update *update)
{
    order_rows(old, update);
    const char *at = old->text.data + bom_length(old->text.data, old->text.length);
    const char *end = old->text.data + old->text.length;
    size_t note = update->ties_before ? 0 : old->notes.count;
    while (at < end) {
        if (note < old->notes.count && at == old->notes.items[note].key.at) {
            if (!rewrite_tie(out, old, update, &old->notes.items[note++], &at))
                return false;
        } else if (at == old->weight_map.at) {
            add_weight_map(out, old, update);
            at += old->weight_map.length;
        } else if (at == old->total_size.at) {
            add_total(out, old->total_size, update->total_size, 0, false);
            at += old->total_size.length;
        } else if (at == old->total_parameters.at) {
            /* The total moves by the difference, since writers disagree on what a parameter is. */
            add_total(out, old->total_parameters, update->parameters_after,
                      update->recount ? 0 : update->parameters_before, !update->recount);
            at += old->total_parameters.length;
        } else {
            buf_char(out, *at++);
        }
    }
    return buf_ok(out);
}

bool index_write(struct buf *out, const struct index *old, struct index_update update)
{
    if (old)
        return rewrite(out, old, &update);
    struct buf text = {0};
    buf_str(&text, blank_index);
    struct index *blank = index_parse(&text);
    update.recount = true;
    bool written = blank && rewrite(out, blank, &update);
    index_free(blank);
    return written;
}
