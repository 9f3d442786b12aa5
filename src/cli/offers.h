/* The texts that can take the place of a word that is being typed. */
#pragma once

#include "format/source.h"

struct offers {
    const char *word;
    const char *typed; /* the end of the word, which is what is being completed */
    bool takes_files;
    struct buf lines;
};

/* Each adds those that begin with what is typed. `description` may be NULL. */
void offer(struct offers *offers, const char *text, const char *description);
/* `choices` has a space between two. They complete in lower case too, if that is typed. */
void offer_choices(struct offers *offers, const char *choices);

enum names { TENSOR_NAMES, METADATA_KEYS };
/*
 * Those of a SOURCE or a mountpoint, as a shell offers paths: up to the next dot that parts them.
 * It changes nothing, and what cannot be opened has none.
 */
void offer_names(struct offers *offers, enum names which, const char *given,
                 struct source_options options);
