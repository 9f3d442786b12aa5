#include "cli/option_table.h"

#include <strings.h>

#include "base/text.h"
#include "cli/suggest.h"

/*
 * A row has two cells for each family, in the order of `enum family`: the first is for a SOURCE,
 * and the second for a mountpoint, where the family takes one. `enum treatment` explains them.
 */
#define MOUNTING_ONLY "y  -= -= -= -  -  - "
// clang-format off
static const struct mount_option options[] = {
    /*                mount
     *                |  save
     *                |  |  edit
     *                |  |  |  read
     *                |  |  |  |  convert
     *                |  |  |  |  |  unpack
     *                |  |  |  |  |  |  pack */
    {"ro",           "y  -= -= yy -  y  - ", SETS(AS_TRUE, model.read_only)},
    {"rw",           "y  y= y= -= -  -  - ", SETS(AS_FALSE, model.read_only)},
    {"tree",         "y  y= y= -= -  y  y ", SETS(AS_TRUE, model.tree)},
    {"backup",       "y  yy -= -= -  -  - ", SETS(AS_TRUE, model.backup)},
    {"inplace",      "y  yy -= -= -  -  - ", SETS(AS_TRUE, model.in_place)},
    {"repair",       "y  y= y= -= y  y  - ", SETS(AS_TRUE, model.repair)},
    {"output",       "y  yy y= -= -  -  - ", SETS(AS_PATH, model.output)},
    {"stage",        "y  y= y= -= -  -  - ", SETS(AS_PATH, model.stage)},
    {"shard_size",   "y  yy y= -= y  -  y ", SETS(AS_SIZE, model.shard_size)},
    {"carry",        "y  yy -= -= y  -  - ", SETS(AS_TEXTS, model.carry)},
    {"accept",       "y  yy -= -= y  -  y ", SETS(AS_WARNING_KINDS, model.accepted)},
    {"history",      "y  y= y= -= -  -  - ", SETS_AND_MARKS(AS_SIZE_OR_ZERO, model.history_limit,
                                                            model.has_history_limit)},
    {"key",          "c  c= c= c= c  c  - ", SETS(AS_TEXT, model.source.key)},
    {"untie",        "c  c= c= c= c  c  - ", SETS(AS_TRUE, model.source.untie)},
    {"variant",      "y  y= y= y= y  y  - ", SETS(AS_WORD, model.source.variant)},
    {"dequantize",   "q  q= q= qq q  q  - ", SETS_AND_MARKS(AS_DENSE_DTYPE,
                                                            model.source.dense_dtype,
                                                            model.source.dequantize)},
    {"threads",      "y  y= y= y= y  y  y ", SETS(AS_THREADS, threads)},
    {"nonempty",     MOUNTING_ONLY, SETS(AS_TRUE, nonempty)},
    {"debug",        MOUNTING_ONLY, SETS(AS_TRUE, session.debug)},
    {"uid",          MOUNTING_ONLY, SETS_AND_MARKS(AS_ID, owner, has_owner)},
    {"gid",          MOUNTING_ONLY, SETS_AND_MARKS(AS_ID, group, has_group)},
    {"umask",        MOUNTING_ONLY, SETS_AND_MARKS(AS_UMASK, umask, has_umask)},
    {"kernel_cache", MOUNTING_ONLY, SETS(AS_CACHE_ALWAYS, session.cache)},
    {"direct_io",    MOUNTING_ONLY, SETS(AS_CACHE_NEVER, session.cache)},
    {"max_read",     MOUNTING_ONLY, SETS(AS_ID, session.max_read)},
    {"nosymfollow",  MOUNTING_ONLY, SETS(AS_TRUE, session.follows_no_symlinks)},
    {"symfollow",    MOUNTING_ONLY, SETS(AS_FALSE, session.follows_no_symlinks)},
    {"allow_other",  MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"allow_root",   MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"auto_unmount", MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"fsname",       MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"exec",         MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"noexec",       MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"sync",         MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"async",        MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"dirsync",      MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"noatime",      MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"context",      MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"fscontext",    MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"defcontext",   MOUNTING_ONLY, {FOR_LIBFUSE}},
    {"rootcontext",  MOUNTING_ONLY, {FOR_LIBFUSE}},

    /* A row can stand for several options, which are then never suggested. */
    /* These speak to mount(8), or ask for what a mount does anyway or has no occasion for. */
    {"atime relatime norelatime strictatime nostrictatime diratime nodiratime lazytime nolazytime "
     "iversion noiversion mand nomand silent loud dev nodev suid nosuid seclabel defaults auto "
     "noauto user nouser users nousers owner noowner group nogroup nofail _netdev comment helper "
     "uhelper x- subtype default_permissions",
     MOUNTING_ONLY, {FOR_MOUNT_8}},
    {"clone_fd max_threads max_idle_threads auto_cache attr_timeout entry_timeout negative_timeout",
     MOUNTING_ONLY, {FOR_TUNING}},
};
// clang-format on

const struct mount_option *option_find(const char *name, const char **similar)
{
    struct suggestion suggestion = {0};
    if (strncasecmp(name, "x-", 2) == 0)
        name = "x-";
    for (const struct mount_option *row = options; row < options + COUNT_OF(options); row++) {
        if (has_word(row->name, name))
            return row;
        suggest(&suggestion, name, row->name);
    }
    *similar = suggestion.word;
    return NULL;
}

const struct mount_option *option_at(size_t position)
{
    return position < COUNT_OF(options) ? &options[position] : NULL;
}

enum treatment option_treatment(const struct mount_option *option, enum family family,
                                bool on_mount)
{
    enum { FAMILY_WIDTH = 3 };
    assert(strlen(option->cells) == FAMILY_COUNT * FAMILY_WIDTH - 1);
    char cell = option->cells[family * FAMILY_WIDTH + on_mount];
    assert(cell != ' ');
    return (enum treatment)cell;
}

void buf_honoured_options(struct buf *out, enum family family, bool on_mount)
{
    for (const struct mount_option *row = options; row < options + COUNT_OF(options); row++) {
        enum treatment treatment = option_treatment(row, family, on_mount);
        if (treatment != REFUSED && treatment != IF_REPEATED)
            buf_printf(out, "%s%s", out->length ? ", " : "", row->name);
    }
}
