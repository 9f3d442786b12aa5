/* Reading a model by any name: a SOURCE as it is on disk, and a mountpoint with its edits. */
#pragma once

#include "cli/cli.h"
#include "control/live_model.h"

/* The file in the mount's .as/model that names its model. */
MUST_CHECK bool locate_staged(PATH_OUT(path), const struct mount_entry *mount);
/* The same, but it fails while the edits have problems. `given` names the mount in messages. */
MUST_CHECK bool locate_readable(PATH_OUT(path), const struct mount_entry *mount, const char *given);
/* Opens either kind. It is for the caller to tell of the edits that a SOURCE leaves out. */
MUST_CHECK struct source *open_as_staged(const char *given, struct source_options options);

bool mount_shows_tree(const struct mount_entry *mount);

/* Whoever compares a model with its own mount is asking for just those edits. */
bool is_mount_of(const char *given, const struct source *source);

/* Whether either kind is a GGUF. In doubt it is not, and opening it says what is wrong. */
bool names_a_gguf(const char *given);

/* `part` is left empty for the whole model, and else gets the path of the part that was named. */
bool find_mount_of_model(const char *given, struct mount_entry *mount, PATH_OUT(part));
/* What .as/model shows of a checkpoint has no checksums, so its daemon checks them, and reports. */
bool verify_if_mounted(const char *given);

/* The first operand of a command that reads it, and writes a copy to the second. */
struct copied {
    struct original original;
    bool is_in_mount;
    struct mount_entry mount;
    struct live_model live;
    struct viewed_model viewed;
};

/*
 * A mount's problems refuse the copy, and with `is_a_save` so do its warnings. It reports a
 * failure. Close it either way.
 */
enum exit_status copied_open(struct copied *copied, struct invocation *invocation, bool is_a_save);
void copied_close(struct copied *copied);
#define AUTO_COPIED CLEANUP(copied_close)
/* Fails if its mount has been edited since, so that what was read may be of two versions. */
MUST_CHECK bool copied_check_unedited(void *copied);
