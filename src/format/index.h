/* The index of a sharded model: {"metadata": {"total_size": ...}, "weight_map": {NAME: SHARD}}. */
#pragma once

#include "model/model.h"

#define INDEX_SUFFIX ".index.json"
/* Above a header's limit, so that a model whose header is too long can be split. */
#define INDEX_LIMIT ((uint64_t)200000000)

struct index_entry {
    const char *name;
    struct json_span key; /* the name as the file spells it */
    uint32_t shard;
};

/* A member of "metadata", such as a total or a tie. */
struct index_note {
    struct json_span key, value;
};

struct index {
    struct buf text;
    VEC(struct index_entry) entries;
    struct map by_name;
    string_list shards; /* in order of first mention */
    VEC(struct index_note) notes;
    bool has_bom;

    /* The parts of `text` that a rewrite replaces, and the white space that it imitates. */
    struct json_span weight_map, total_size, total_parameters;
    struct json_span opening, colon, comma, closing;
    struct arena arena;
};

/* Takes over `text`, also when it fails. */
MUST_CHECK struct index *index_parse(struct buf *text);
void index_free(struct index *index);

struct index_row {
    const char *name, *shard;
    const char *old_name;    /* of the tensor whose place it takes or shares, or NULL */
    uint32_t rank, position; /* for index_write(): its place in the old index, and among the rows */
};

struct index_update {
    struct index_row *rows; /* index_write() reorders them */
    size_t count;
    uint64_t total_size;
    uint64_t parameters_before, parameters_after;
    /* The notes that were ties. Each takes its value from `ties_after`, or goes. */
    const struct metadata *ties_before, *ties_after;
    bool recount; /* the old totals are those of other shards */
};

/* `update->rows` has room for it. */
MUST_CHECK bool index_add_row(struct index_update *update, struct index_row row,
                              const struct spec *spec, uint64_t size);
/* Appends `old` with the update applied and all else as it was. NULL gives a new index. */
MUST_CHECK bool index_write(struct buf *out, const struct index *old, struct index_update update);
