#include "review/carrying.h"

#include <fnmatch.h>

#include "format/locate/hub.h"
#include "review/needs.h"
#include "review/rules.h"
#include "review/tally.h"

static bool has_dotted_part(const char *path)
{
    return *path == '.' || strstr(path, "/.");
}

/* A folder brings what is in it. As in a shell, only a pattern with such a dot takes a dotfile. */
static bool glob_matches(const char *glob, const char *path)
{
    char pattern[PATH_MAX];
    glob += starts_with(glob, "./") ? 2 : 0;
    if (!path_format(pattern, "%.*s", (int)strlen(glob) - ends_with(glob, "/"), glob))
        return false;
    if (has_dotted_part(path) && !has_dotted_part(pattern))
        return false;
    return *pattern && (path_within(path, pattern) || !fnmatch(pattern, path, FNM_LEADING_DIR));
}

static bool any_matches(const string_list *globs, const char *path)
{
    VEC_EACH (glob, globs)
        if (glob_matches(*glob, path))
            return true;
    return false;
}

struct search {
    const char *glob;
    bool has_match;
};

static bool try_glob(void *context, const char *path, const struct companion *found)
{
    struct search *search = context;
    if (fate_can_be_copied(found->fate) || found->fate == FATE_OWN)
        search->has_match |= glob_matches(search->glob, path);
    return true;
}

static bool check_glob(struct companions *companions, const char *glob)
{
    struct search search = {glob};
    if (!companions_walk_all(companions, try_glob, &search))
        return false;
    return search.has_match ||
           FAIL(EINVAL,
                "-o carry=%s matches nothing that stfs can copy from the model's folder; give a "
                "path from that folder, such as carry=assets or carry='*.txt'",
                glob);
}

static bool are_its_own(struct setup setup, const string_list *globs)
{
    VEC_EACH (glob, globs) {
        bool is_known = false;
        VEC_EACH (own, &setup.options->carry)
            is_known |= str_eq(*glob, *own);
        if (!is_known)
            return false;
    }
    return true;
}

static bool makes_folder(struct setup setup, const char *output, const string_list *globs)
{
    if (output && !(setup.output && str_eq(output, setup.output)))
        return review_form(output) == FORM_FOLDER;
    if (setup.output_state == OUTPUT_PENDING)
        return review_form(setup.output) == FORM_FOLDER;
    /* An output that has been written has what the model's own GLOBs brought. */
    return setup.output_state == OUTPUT_IS_FOLDER && are_its_own(setup, globs);
}

bool carrying_check(struct setup setup, const struct source *source, const char *output,
                    const string_list *globs)
{
    if (!globs->count)
        return true;
    if (!makes_folder(setup, output, globs))
        return FAIL(EINVAL, "-o carry needs a new folder as the output; give one with output=PATH");
    CLEANUP(companions_free) struct companions companions;
    if (!setup_companions(setup, source, &companions))
        return false;
    VEC_EACH (glob, globs)
        if (!check_glob(&companions, *glob))
            return false;
    return true;
}

bool carrying_check_globs(struct workspace *ws, const char *output, const string_list *globs)
{
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    return carrying_check(now.setup, now.source, output, globs);
}

static bool is_wanted_by_mount(const struct review *review, const char *path)
{
    char real[PATH_MAX];
    const struct viewed_model *viewed = review->setup.viewed;
    return viewed && companion_path(&review->companions, path, real) &&
           map_get(&viewed->files, real) != NOT_FOUND;
}

static void add_wishes(const struct review *review, struct needs *needs)
{
    char folder[PATH_MAX];
    /* What has been published is no secret, and its publisher knows best what belongs to it. */
    bool is_download = *review->companions.model &&
                       companion_path(&review->companions, "", folder) && hub_would_hold(folder);
    VEC_EACH (entry, &needs->entries) {
        bool is_asked_for = any_matches(&review->to.carry, entry->path) ||
                            any_matches(&review->setup.options->carry, entry->path) ||
                            is_wanted_by_mount(review, entry->path);
        entry->is_needed |= (is_asked_for && fate_can_be_copied(entry->found.fate)) ||
                            (is_download && entry->found.fate == FATE_CARRIED);
    }
}

static bool report_kind(struct plan *plan, const struct needs *needs, const bool *is_dealt_with,
                        enum fate fate, const char *kind)
{
    AUTO_TALLY struct tally left_out = {0};
    VEC_EACH (entry, &needs->entries) {
        bool folder_is_named = entry->parent != NOT_FOUND && !is_dealt_with[entry->parent];
        if (entry->found.fate == fate && !is_dealt_with[entry - needs->entries.items] &&
            !folder_is_named)
            tally_add(&left_out, entry->path);
    }
    if (!left_out.count)
        return true;
    return buf_ok(&left_out.names) &&
           plan_notice(plan, "left out as %s (%zu): %s; %s", kind, left_out.count,
                       left_out.names.data,
                       fate_can_be_copied(fate) ? "-o carry=GLOB brings what you need"
                                                : "copy yourself what you need");
}

/* A folder from which nothing is taken is named in place of its files. */
static bool report_left_out(struct plan *plan, const struct needs *needs)
{
    static const char *const kinds[FATES] = {
        [FATE_CARRIED] = "files that no loader or model card is known to use",
        [FATE_COPY] = "other copies of the weights",
        [FATE_ALIAS] = "other names of the old weights",
        [FATE_SET] = "the rest of the set that this shard belongs to",
        [FATE_TRAINER_STATE] = "a trainer's state",
        [FATE_BACKUP] = "backups",
        [FATE_DOTFILE] = "dotfiles",
        [FATE_UNREACHABLE] = "links and files that stfs cannot follow",
    };
    AUTO_FREE bool *is_dealt_with = mem_zeroed(needs->entries.count + 1, sizeof *is_dealt_with);
    if (!is_dealt_with)
        return false;
    for (size_t i = needs->entries.count; i--;) {
        const struct entry *entry = &needs->entries.items[i];
        is_dealt_with[i] |= entry->is_needed || entry->edit || entry->found.fate == FATE_OWN;
        if (is_dealt_with[i] && entry->parent != NOT_FOUND)
            is_dealt_with[entry->parent] = true;
    }
    VEC_EACH (entry, &needs->entries)
        if (entry->found.fate == FATE_IN_MOUNT &&
            !plan_notice(plan, "%s leads into an stfs mount, and is left out; copy it yourself",
                         entry->path))
            return false;
    for (enum fate fate = 0; fate < FATES; fate++)
        if (kinds[fate] && !report_kind(plan, needs, is_dealt_with, fate, kinds[fate]))
            return false;
    return true;
}

bool review_carrying(struct review *review)
{
    struct plan *plan = &review->plan;
    CLEANUP(needs_free) struct needs needs;
    bool has_globs =
        review->to.carry.count || review->setup.options->carry.count || review->setup.viewed;
    if (!needs_find(&needs, plan, &review->companions, has_globs))
        return false;
    add_wishes(review, &needs);
    VEC_EACH (entry, &needs.entries) {
        if (!entry->is_needed || entry->edit)
            continue;
        struct carried carried = {arena_strdup(&plan->arena, entry->path), entry->found};
        if (!carried.path || !VEC_PUSH(&review->carried, carried))
            return false;
    }
    /* The daemon knows of more files than its view shows, and has named them. */
    return setup_is_whole_view(review->setup) || report_left_out(plan, &needs);
}
