/*
 * The note in a stage that says which model its edits are for, and which files they stand on. A
 * stage gets one unless its place beside the model tells all that. docs/dev/staging.md has the
 * format.
 */
#pragma once

#include "journal/journal.h"
#include "open/arguments.h"

struct noted_file {
    const char *path;
    uint64_t folder_id; /* tells its folder from any other after a rename; 0 if unknown */
    uint64_t size;
    int64_t mtime;
    bool is_merged_in; /* it is another model's, and is read where it lies */
};

struct stage_note {
    struct noted_file model; /* the name that was opened; a NULL path if there is no note */
    const char *source;      /* that, or the model in an output that has been written */
    const char *output;      /* NULL for none */
    bool on_output, folder_was_named;
    const char *opening; /* see open/arguments.h */
    VEC(struct noted_file) files;
    struct arena arena;
};

/*
 * Brings the note, and the user's list of stages, up to date unless `stage.is_noted`. A failure is
 * only reported, since the edits themselves are safe. Needs the gate.
 */
void stage_note_update(struct setup setup, const struct journal *journal,
                       const struct source *source);

/* For a stage that may be in use. One that is missing or unreadable is none. Free it either way. */
MUST_CHECK bool stage_note_read(struct stage_note *note, const struct stage *stage);
void stage_note_free(struct stage_note *note);
#define AUTO_STAGE_NOTE CLEANUP(stage_note_free)
/* For the note of the stage in `folder`. */
struct stage_address stage_note_address(const struct stage_note *note, const char *folder);

/* Whether the file has gone from its path to `path`, by a rename of its folder or of one above. */
bool noted_file_has_moved_to(const struct noted_file *file, const char *path);
