/*
 * The files that go with a model: all that its folder holds, but for other copies of its weights,
 * a trainer's state and dotfiles. A model has none unless it lies in a model folder: one that the
 * user named, or that has an index or a config. Paths are below that folder.
 */
#pragma once

#include <pthread.h>

#include "format/source.h"

enum fate {
    FATE_CARRIED, /* it shows in .as/model; review/carrying.c says whether an output gets it */
    FATE_NONE,    /* nothing is there, or nothing but stfs's own or a quantisation's */
    FATE_OWN,     /* the model's weights, or their index */
    /* The rest are left out. */
    FATE_COPY,
    FATE_ALIAS, /* the model's weights or index by another name, as symlinks give them one */
    FATE_SET,   /* the index and the other shards of a set, of which the model is one shard */
    FATE_TRAINER_STATE,
    FATE_BACKUP,
    FATE_DOTFILE,
    FATE_UNREACHABLE,
    FATE_IN_MOUNT, /* a symlink that leads into an stfs mount */
    FATES,
};

/* Whether it is a file or a folder that an output can get, if need be by -o carry. */
static inline bool fate_can_be_copied(enum fate fate)
{
    return fate == FATE_CARRIED ||
           (fate >= FATE_COPY && fate <= FATE_DOTFILE && fate != FATE_ALIAS);
}

struct companion {
    enum fate fate;
    struct stat status; /* of one that stfs can follow */
};

/* Any number of threads may ask it. Each answer is as the disk is then. */
struct companions {
    char model[PATH_MAX];
    bool folder_was_named;
    bool is_dequantised; /* the folder is that of a quantised model which shows as dense */
    const struct source *source;
    string_list own_files; /* the source's weights and indexes */
    struct map own, own_folders;

    pthread_mutex_t lock; /* for the rest */
    struct map verdicts;  /* those that took reading, by the version of the file or folder */
    struct arena arena;
};

/* `model` is the file that names it, or empty for none. `source` must last. Free it either way. */
MUST_CHECK bool companions_init(struct companions *companions, const char *model,
                                bool folder_was_named, const struct source *source);
void companions_free(struct companions *companions);

/* Where a path lies on disk. */
MUST_CHECK bool companion_path(const struct companions *companions, const char *path,
                               PATH_OUT(real));
/* What lies in a folder that is not carried has FATE_NONE. */
MUST_CHECK bool companion_find(struct companions *companions, const char *path,
                               struct companion *found);
bool companion_is_dense_config(const struct companions *companions, const char *path);
/*
 * The config of a dequantised model shows without its quantisation. Leaves `text` without data for
 * any file that shows as it is on disk.
 */
MUST_CHECK bool companion_rewrite(const struct companions *companions, const char *path,
                                  struct buf *text);
/* Any file's text as it shows. Fails with EFBIG past CONFIG_LIMIT. */
MUST_CHECK bool companion_slurp(const struct companions *companions, const char *path,
                                struct buf *text);
/* The same, but leaves `text` without data unless the model carries such a file. */
MUST_CHECK bool companion_read(struct companions *companions, const char *path, struct buf *text);
/* Whether a new file there would be taken for the model's weights, or a folder holds those. */
bool companion_is_reserved(const struct companions *companions, const char *path);

typedef bool companion_visitor(void *context, const char *path, const struct companion *found);
/* Visits all that is in `folder`, "" for the top, and in the folders that it carries. */
MUST_CHECK bool companions_walk(struct companions *companions, const char *folder,
                                companion_visitor *visit, void *context);
/* The same from the top, and also in folders that are left out, whose fate all in them has. */
MUST_CHECK bool companions_walk_all(struct companions *companions, companion_visitor *visit,
                                    void *context);

/* A value that changes with any companion beside the weights. It reads none of them. */
MUST_CHECK bool companions_stamp(struct companions *companions, uint64_t *stamp);
/*
 * For a companion that has just been opened. Fails with ESTALE if it may belong to other weights
 * than the source's. `stamp` was taken while those were current.
 */
MUST_CHECK bool companion_check_version(struct companions *companions, const char *path,
                                        uint64_t stamp);

/* Appends a text that changes with the file's bytes, and for most files with nothing else. */
MUST_CHECK bool companion_fingerprint(const char *real, struct buf *text);
