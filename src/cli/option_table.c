#include "cli/option_table.h"

#include <assert.h>
#include <strings.h>

#include "base/pool.h"
#include "base/report.h"
#include "base/text.h"
#include "cli/suggest.h"

static bool read_nothing(struct invocation *invocation, void *field, const char *text)
{
    return true;
}

static bool read_cache_always(struct invocation *invocation, void *field, const char *text)
{
    *(enum cache_policy *)field = CACHE_ALWAYS;
    return true;
}

static bool read_cache_never(struct invocation *invocation, void *field, const char *text)
{
    *(enum cache_policy *)field = CACHE_NEVER;
    return true;
}

static bool read_tuning(struct invocation *invocation, void *field, const char *text)
{
    notice("libfuse's options for threads and cache times have no effect; threads=N sets how many "
           "threads compute");
    return true;
}

static bool read_threads(struct invocation *invocation, void *field, const char *text)
{
    uint64_t *count = field;
    if (!parse_u64(text, count) || !*count || *count > POOL_THREADS_MAX)
        return FAIL(EINVAL, "\"%s\" is not a whole number from 1 to %d", text, POOL_THREADS_MAX);
    pool_set_threads((unsigned)*count);
    return true;
}

const struct value_kind as_threads = {read_threads, TAKES_VALUE};
const struct value_kind for_libfuse = {read_nothing, TAKES_ANYTHING};
static const struct value_kind as_cache_always = {read_cache_always, TAKES_NOTHING};
static const struct value_kind as_cache_never = {read_cache_never, TAKES_NOTHING};
static const struct value_kind as_tuning = {read_tuning, TAKES_ANYTHING};
static const struct value_kind for_mount_8 = {read_nothing, TAKES_ANYTHING};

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
    {"ro",           "y  -= -= yy -  y  - ", SETS(as_true, model.read_only)},
    {"rw",           "y  y= y= -= -  -  - ", SETS(as_false, model.read_only)},
    {"tree",         "y  y= y= -= -  y  y ", SETS(as_true, model.tree)},
    {"backup",       "y  yy -= -= -  -  - ", SETS(as_true, model.backup)},
    {"inplace",      "y  yy -= -= -  -  - ", SETS(as_true, model.in_place)},
    {"repair",       "y  y= y= -= y  y  - ", SETS(as_true, model.repair)},
    {"output",       "y  yy y= -= -  -  - ", SETS(as_path, model.output)},
    {"stage",        "y  y= y= -= -  -  - ", SETS(as_path, model.stage)},
    {"shard_size",   "y  yy y= -= y  -  y ", SETS(as_size, model.shard_size)},
    {"carry",        "y  yy -= -= y  -  - ", SETS(as_texts, model.carry)},
    {"accept",       "y  yy -= -= y  -  - ", SETS(as_warning_kinds, model.accepted)},
    {"history",      "y  y= y= -= -  -  - ", SETS_AND_MARKS(as_size_or_zero, model.history_limit,
                                                            model.has_history_limit)},
    {"key",          "c  c= c= c= c  c  - ", SETS(as_text, model.source.key)},
    {"untie",        "c  c= c= c= c  c  - ", SETS(as_true, model.source.untie)},
    {"variant",      "y  y= y= y= y  y  - ", SETS(as_word, model.source.variant)},
    {"dequantize",   "q  q= q= qq q  q  - ", SETS_AND_MARKS(as_dense_dtype,
                                                            model.source.dense_dtype,
                                                            model.source.dequantize)},
    {"threads",      "y  y= y= y= y  y  y ", SETS(as_threads, threads)},
    {"nonempty",     MOUNTING_ONLY, SETS(as_true, nonempty)},
    {"debug",        MOUNTING_ONLY, SETS(as_true, session.debug)},
    {"uid",          MOUNTING_ONLY, SETS_AND_MARKS(as_id, owner, has_owner)},
    {"gid",          MOUNTING_ONLY, SETS_AND_MARKS(as_id, group, has_group)},
    {"umask",        MOUNTING_ONLY, SETS_AND_MARKS(as_umask, umask, has_umask)},
    {"kernel_cache", MOUNTING_ONLY, SETS(as_cache_always, session.cache)},
    {"direct_io",    MOUNTING_ONLY, SETS(as_cache_never, session.cache)},
    {"max_read",     MOUNTING_ONLY, SETS(as_id, session.max_read)},
    {"nosymfollow",  MOUNTING_ONLY, SETS(as_true, session.follows_no_symlinks)},
    {"symfollow",    MOUNTING_ONLY, SETS(as_false, session.follows_no_symlinks)},
    {"allow_other",  MOUNTING_ONLY, {&for_libfuse}},
    {"allow_root",   MOUNTING_ONLY, {&for_libfuse}},
    {"auto_unmount", MOUNTING_ONLY, {&for_libfuse}},
    {"fsname",       MOUNTING_ONLY, {&for_libfuse}},
    {"exec",         MOUNTING_ONLY, {&for_libfuse}},
    {"noexec",       MOUNTING_ONLY, {&for_libfuse}},
    {"sync",         MOUNTING_ONLY, {&for_libfuse}},
    {"async",        MOUNTING_ONLY, {&for_libfuse}},
    {"dirsync",      MOUNTING_ONLY, {&for_libfuse}},
    {"noatime",      MOUNTING_ONLY, {&for_libfuse}},
    {"context",      MOUNTING_ONLY, {&for_libfuse}},
    {"fscontext",    MOUNTING_ONLY, {&for_libfuse}},
    {"defcontext",   MOUNTING_ONLY, {&for_libfuse}},
    {"rootcontext",  MOUNTING_ONLY, {&for_libfuse}},

    /* A row can stand for several options, which are then never suggested. */
    /* These speak to mount(8), or ask for what a mount does anyway or has no occasion for. */
    {"atime relatime norelatime strictatime nostrictatime diratime nodiratime lazytime nolazytime "
     "iversion noiversion mand nomand silent loud dev nodev suid nosuid seclabel defaults auto "
     "noauto user nouser users nousers owner noowner group nogroup nofail _netdev comment helper "
     "uhelper x- subtype default_permissions",
     MOUNTING_ONLY, {&for_mount_8}},
    {"clone_fd max_threads max_idle_threads auto_cache attr_timeout entry_timeout negative_timeout",
     MOUNTING_ONLY, {&as_tuning}},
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
