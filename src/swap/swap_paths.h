/* Where a swap's files lie, and the steps that all its ways of switching share. */
#pragma once

#include "swap/swap.h"

static inline size_t pivot_of(const struct swap *swap)
{
    return swap->files.count - 1;
}

/* The name that loaders use. */
MUST_CHECK bool listed_path(const struct swap *swap, size_t file, PATH_OUT(path));
/* Where a file is replaced: behind its symlinks, which stay. A dropped one loses just its name. */
MUST_CHECK bool home_path(const struct swap *swap, size_t file, PATH_OUT(path));

/* The file behind the anchor's symlinks, whose lock the swap's caller holds. It need not exist. */
MUST_CHECK bool anchor_home(const char *anchor, PATH_OUT(home));

/* A hidden name that no other swap has. */
MUST_CHECK bool hidden_name(const struct swap *swap, const char *role, PATH_OUT(name));
/* Such a name beside the anchor. */
MUST_CHECK bool hidden_path(const struct swap *swap, const char *role, PATH_OUT(path));
/* Such a name beside a file's home. The role is "new" for its new version, "old" for the other. */
MUST_CHECK bool temporary_path(const struct swap *swap, size_t file, const char *role,
                               PATH_OUT(path));
/* The hidden file that every swap of this anchor uses for its manifest. */
MUST_CHECK bool manifest_path(const char *anchor, PATH_OUT(path));

typedef bool file_step(const struct swap *swap, size_t file);
typedef bool folder_step(const struct swap *swap, const char *folder);

MUST_CHECK bool for_each_file(const struct swap *swap, file_step *step);
/* The folders of the homes and the anchor's, each once. One that is gone is left out. */
MUST_CHECK bool for_each_folder(const struct swap *swap, folder_step *step);

MUST_CHECK bool sync_folders(const struct swap *swap);
/* The swap's own hidden files. */
MUST_CHECK bool remove_temporaries(const struct swap *swap, const char *folder);
/*
 * Those of earlier swaps that had no manifest. They lie beside the anchor's home and are named
 * after it, so they cannot be another model's. A backup that has yet to get its name stays.
 */
MUST_CHECK bool remove_litter(const struct swap *swap, bool names_backups);
/* Gives the old version, if it is still held, the name that `keep` asks for. */
MUST_CHECK bool keep_original(const struct swap *swap, size_t file);
bool is_empty_folder(const char *path);
