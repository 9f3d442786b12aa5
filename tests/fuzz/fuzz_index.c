/* The index reader. What it accepts must take an update and read back with it. */
#include "harness.h"

static struct index *parse(const void *data, size_t size)
{
    struct buf text = {0};
    buf_add(&text, data, size);
    return index_parse(&text);
}

static void check_update(const struct index *index)
{
    const char *added = "added \"\xC3\xA9\"";
    AUTO_FREE struct index_row *rows = mem_zeroed(index->entries.count + 1, sizeof *rows);
    REQUIRE(rows);
    struct index_update update = {rows, .total_size = 7, .parameters_before = 5,
                                  .parameters_after = 3};
    VEC_EACH (entry, &index->entries)
        rows[update.count++] =
            (struct index_row){entry->name, index->shards.items[entry->shard], entry->name};
    if (map_get(&index->by_name, added) == NOT_FOUND)
        rows[update.count++] = (struct index_row){added, "new.safetensors", NULL};

    AUTO_BUF struct buf text = {0};
    REQUIRE(index_write(&text, index, update));
    struct index *again = parse(text.data, text.length);
    REQUIRE(again && !again->has_bom && again->entries.count == update.count);
    for (size_t i = 0; i < update.count; i++) {
        const struct index_entry *entry = &again->entries.items[i];
        REQUIRE(str_eq(entry->name, rows[i].name));
        REQUIRE(str_eq(again->shards.items[entry->shard], rows[i].shard));
    }
    index_free(again);
}

static bool stays_in_folder(const char *shard)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "/%s/", shard);
    return !strstr(path.data, "//") && !strstr(path.data, "/../");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct index *index = parse(data, size);
    if (!index)
        return 0;
    VEC_EACH (shard, &index->shards)
        REQUIRE(stays_in_folder(*shard));
    check_update(index);
    index_free(index);
    return 0;
}
