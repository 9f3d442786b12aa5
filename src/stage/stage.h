/*
 * The folder that holds staged edits: a journal, and a data file for each edited file. It is made
 * at the first edit. docs/dev/staging.md describes the format.
 */
#pragma once

#include "base/io.h"
#include "base/record.h"

#define STAGE_MAGIC "stfs-stage"
#define STAGE_ENDING ".stfs"
#define STAGE_NOTE "model"
enum { STAGE_FORMAT = 2 };

struct stage {
    char folder[PATH_MAX], journal_path[PATH_MAX];
    /*
     * Every symlink to the model's file finds the same stage. But companions, shards and a commit's
     * hidden files go by the name that was opened. This is that name, if it is a symlink. It
     * starts from the file's folder, so that it holds for a tree that is moved or copied.
     */
    char origin[PATH_MAX];
    bool has_parent;     /* it lies in the folder of -o stage=, which is made if need be */
    struct file journal; /* closed while nothing is staged */
    uint64_t length, reserved;
    uint64_t format;     /* of the journal, once its first line has been replayed */
    bool read_only;      /* its edits can be listed and saved elsewhere, but not added to */
    struct buf preamble; /* records that must precede the next one */
    bool boot_recorded, names_synced, path_synced, journal_synced;
    bool is_noted;    /* see open/stage_note.h */
    bool made_parent; /* the folder of -o stage= is new */
    bool sync_failed; /* the kernel may have dropped the pages, so no later sync proves anything */
};

/* Names the stage of `target`, the real path of what a commit writes. `parent` may be NULL. */
MUST_CHECK bool stage_locate(struct stage *stage, const char *target, const char *parent);
/* The same, for one whose folder is known. */
MUST_CHECK bool stage_at(struct stage *stage, const char *folder);
/* Whether `folder`, in a `parent`, is the stage of some file with the same name as `target`. */
bool stage_is_namesake(const char *folder, const char *target);
void stage_close(struct stage *stage);

/* Whether the folder is there. Fails if it is, but belongs to someone else. */
MUST_CHECK bool stage_probe(const struct stage *stage, bool *exists);
/* Opens the journal, if there is one. Fails with EBUSY if another machine is using it. */
MUST_CHECK bool stage_attach(struct stage *stage);
/* Whether there is a journal, on a filesystem that takes no writes. */
bool stage_is_stranded(const struct stage *stage);
/* Whether the attached journal has left its path, as when the model's folder is renamed. */
bool stage_has_moved(const struct stage *stage);
#define STAGE_MOVED_ADVICE \
    "move it back, or unmount with `fusermount3 -u` and run `stfs commit` on the model's new path"

/* Makes the folder of -o stage=, if there is one to make. */
MUST_CHECK bool stage_make_parent(struct stage *stage);
/* Before writing: makes the folder and the journal, or sees that they are its own. */
MUST_CHECK bool stage_create(struct stage *stage);

/* Durably replaces a small file of the stage. */
MUST_CHECK bool stage_write_file(const struct stage *stage, const char *name, const char *text);
/* One that is missing is empty. */
MUST_CHECK bool stage_read_file(const struct stage *stage, const char *name, struct buf *text);

/* Durably notes `origin` in the folder. A new stage does that by itself. */
MUST_CHECK bool stage_write_origin(const struct stage *stage);
/* Gives the origin that the folder has noted, which is empty for the file's own name. */
MUST_CHECK bool stage_read_origin(const struct stage *stage, PATH_OUT(origin));

static inline bool stage_is_attached(const struct stage *stage)
{
    return stage->journal.fd >= 0;
}

MUST_CHECK bool stage_path(const struct stage *stage, const char *name, PATH_OUT(path));
MUST_CHECK bool stage_data_path(const struct stage *stage, uint64_t id, PATH_OUT(path));
/* A link to a file of the user's has a name of its own kind, which nothing opens for writing. */
MUST_CHECK bool stage_borrowed_path(const struct stage *stage, uint64_t id, PATH_OUT(path));

/* Appends whole records. They survive a kill from now on, and power loss after stage_sync(). */
MUST_CHECK bool stage_append(struct stage *stage, struct buf *records);
/* Makes the names of the data files durable. Goes before any record that calls one synced. */
MUST_CHECK bool stage_sync_names(struct stage *stage);
MUST_CHECK bool stage_sync(struct stage *stage);

/* Durably stores the journal that is to take over if the coming commit succeeds. */
MUST_CHECK bool stage_prepare_next(struct stage *stage, struct buf *records);
/* Lets that journal take over; with no records in it, nothing is staged any more. */
MUST_CHECK bool stage_advance(struct stage *stage);
MUST_CHECK bool stage_abandon_next(struct stage *stage);

/* Removes the data files for which `is_used` says no, and the folder if it has no journal. */
MUST_CHECK bool stage_sweep(struct stage *stage, bool (*is_used)(void *context, uint64_t id),
                            void *context);
/* Drops everything, durably. */
MUST_CHECK bool stage_destroy(struct stage *stage);
/* For one that nothing was recorded in: also removes what was made for it. */
MUST_CHECK bool stage_withdraw(struct stage *stage);
