/* What the rows of an embedding or a head stand for, by the files of a model's folder. */
#pragma once

#include "merge/merging.h"

/* Where to read: a folder of the disk, or with NULL TARGET's own. */
struct reading_place {
    struct edited_files *files;
    const char *folder;
    const char *prefix; /* such as "tokenizer_2/" */
};
/* Leaves `text` without data if there is no such file. */
MUST_CHECK bool place_read(struct reading_place place, const char *name, struct buf *text);

/* All zeros is an empty one. */
struct vocabulary {
    string_list by_id; /* with NULL for an id that has no name */
    uint64_t digest;   /* of a file that stfs cannot list, or 0 */
    struct arena arena;
};
MUST_CHECK bool vocabulary_of_tokens(struct vocabulary *vocabulary, struct reading_place place);
/* Of the text of a tokenizer.json alone. */
MUST_CHECK bool vocabulary_of_fast_file(struct vocabulary *vocabulary, const struct buf *text);
MUST_CHECK bool vocabulary_of_labels(struct vocabulary *vocabulary, struct reading_place place);
void vocabulary_free(struct vocabulary *vocabulary);
#define AUTO_VOCABULARY CLEANUP(vocabulary_free)

/* Ids that are only reserved count as having no name. */
struct vocabulary_difference {
    size_t clashes, first_clash; /* ids that both name, but differently */
    size_t additions;            /* ids that only the second names */
    bool has_other_file;         /* they cannot be listed, and their files differ */
};
struct vocabulary_difference vocabulary_compare(const struct vocabulary *first,
                                                const struct vocabulary *second);
