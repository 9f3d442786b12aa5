#include "review/needs.h"

#include <assert.h>

#include "format/companions/references.h"
#include "format/locate/pipeline.h"
#include "plan/files.h"

#define TEXT_LIMIT (16 * MIB)

/* The texts that are still to be read for the files that they name. */
struct reading {
    struct needs *needs;
    VEC(uint32_t) queue;
    const struct entry *text; /* the one that is being read */
};

static bool is_folder(const struct entry *entry)
{
    return S_ISDIR(entry->found.status.st_mode);
}

static bool add_entry(void *context, const char *path, const struct companion *found)
{
    struct needs *needs = context;
    char folder[PATH_MAX];
    path_folder(folder, path);
    struct entry entry = {arena_strdup(&needs->arena, path), *found,
                          plan_find_file(needs->plan, path), map_get(&needs->by_path, folder),
                          NOT_FOUND};
    uint32_t position = (uint32_t)needs->entries.count, namesake;
    if (!entry.path || !map_add(&needs->by_path, entry.path, position, NULL) ||
        !map_add(&needs->by_name, path_name(entry.path), position, &namesake))
        return false;
    if (namesake != NOT_FOUND) {
        entry.next_namesake = needs->entries.items[namesake].next_namesake;
        needs->entries.items[namesake].next_namesake = position;
    }
    entry.is_in_data =
        entry.parent != NOT_FOUND &&
        (needs->entries.items[entry.parent].is_in_data || names_data_folder(path_name(folder)));
    return VEC_PUSH(&needs->entries, entry);
}

static bool list_entries(struct needs *needs, bool all)
{
    if (all ? !companions_walk_all(needs->companions, add_entry, needs)
            : !companions_walk(needs->companions, "", add_entry, needs))
        return false;
    struct companion added = {FATE_CARRIED, {.st_mode = S_IFREG}};
    VEC_EACH (file, &needs->plan->files)
        if (map_get(&needs->by_path, file->path) == NOT_FOUND &&
            !add_entry(needs, file->path, &added))
            return false;
    return true;
}

static bool need(struct reading *reading, struct entry *entry, bool names_others)
{
    entry->is_needed = true;
    return !names_others ||
           VEC_PUSH(&reading->queue, (uint32_t)(entry - reading->needs->entries.items));
}

static struct entry *entry_at(const struct needs *needs, const char *path)
{
    uint32_t position = map_get(&needs->by_path, path);
    return position == NOT_FOUND ? NULL : &needs->entries.items[position];
}

/* A reference goes from the folder of its text, or with a leading slash from the top. */
static struct entry *follow(const struct reading *reading, const char *reference)
{
    char folder[PATH_MAX] = ".", path[PATH_MAX];
    if (*reference != '/')
        path_folder(folder, reading->text->path);
    while (*reference == '/' || starts_with(reference, "./") || starts_with(reference, "../")) {
        if (starts_with(reference, "../"))
            path_folder(folder, folder);
        reference = strchr(reference, '/') + 1;
    }
    if (str_eq(folder, "."))
        return entry_at(reading->needs, reference);
    return path_join(path, folder, reference) ? entry_at(reading->needs, path) : NULL;
}

static bool is_card(const char *path)
{
    return ends_with(path, ".md") || use_by_name(path_name(path)) == USE_CARD;
}

static bool take_from_card(void *context, const char *reference)
{
    struct entry *entry = follow(context, reference);
    if (!entry || entry->found.fate != FATE_CARRIED || is_folder(entry))
        return true;
    return need(context, entry, is_card(entry->path));
}

/* Some models run a part of themselves from ONNX, which is then no copy of the weights. */
static bool can_be_part(const struct entry *entry)
{
    const char *name = path_name(entry->path);
    if (entry->found.fate == FATE_COPY)
        return names_export(name, false) && !names_main_weights(name) && !is_folder(entry);
    return entry->found.fate == FATE_CARRIED && !is_folder(entry);
}

static bool take_part(struct reading *reading, struct entry *entry)
{
    if (!entry || !can_be_part(entry))
        return true;
    const char *path = entry->path;
    bool is_settings = ends_with(path, ".json") || ends_with(path, ".yaml");
    return need(reading, entry,
                ends_with(path, ".py") ||
                    (is_settings && use_by_name(path_name(path)) != USE_DATA));
}

/* Code joins a path from its parts, and a config may keep that of the machine that saved it. */
static bool take_namesakes(struct reading *reading, const char *name)
{
    struct needs *needs = reading->needs;
    uint32_t first = map_get(&needs->by_name, name);
    assert(needs->entries.items);
    for (uint32_t at = first; at != NOT_FOUND; at = needs->entries.items[at].next_namesake)
        if (!needs->entries.items[at].is_in_data && !take_part(reading, &needs->entries.items[at]))
            return false;
    /* Each chain is followed once. */
    if (first != NOT_FOUND)
        needs->entries.items[first].next_namesake = NOT_FOUND;
    return true;
}

/* A config names code as "module.Class", and code imports it as ".module". */
static bool take_module(struct reading *reading, const char *reference)
{
    char path[PATH_MAX];
    const char *module = reference + strspn(reference, ".");
    if (!path_format(path, "%.*s.py", (int)strcspn(module, "."), module))
        return true;
    return take_part(reading, follow(reading, path));
}

static bool lists_folders(const char *path)
{
    return str_eq(path, "modules.json") || ends_with(path, PIPELINE_INDEX);
}

static bool take_from_settings(void *context, const char *reference)
{
    struct reading *reading = context;
    struct entry *entry = follow(reading, reference);
    if (entry && is_folder(entry))
        entry->is_whole |= lists_folders(reading->text->path);
    /* A plain word is too easily the name of something else. */
    if (!strchr(reference, '.'))
        return true;
    return take_part(reading, entry) && take_namesakes(reading, path_name(reference)) &&
           take_module(reading, reference);
}

/* What cannot be read names nothing, and copying it says what is wrong. */
static bool read_text(const struct needs *needs, const struct entry *entry, struct buf *text)
{
    char real[PATH_MAX];
    const struct planned_file *edit = entry->edit;
    bool ok = edit ? !edit->bytes || read_companion_text(edit->bytes, text)
                   : companion_path(needs->companions, entry->path, real) &&
                         io_slurp(real, TEXT_LIMIT, text);
    if (!ok && (last_error()->code == ENOMEM || last_error()->code == EIO))
        return false;
    return buf_ok(text);
}

static bool read_queue(struct reading *reading)
{
    struct needs *needs = reading->needs;
    AUTO_FREE bool *is_read = mem_zeroed(needs->entries.count + 1, sizeof *is_read);
    while (is_read && reading->queue.count) {
        AUTO_BUF struct buf text = {0};
        uint32_t position = reading->queue.items[--reading->queue.count];
        if (is_read[position])
            continue;
        is_read[position] = true;
        reading->text = &needs->entries.items[position];
        if (!read_text(needs, reading->text, &text))
            return false;
        if (is_card(reading->text->path)
                ? !card_references(text.data, take_from_card, reading)
                : !settings_references(text.data, take_from_settings, reading))
            return false;
    }
    return is_read;
}

static bool take_by_name(struct reading *reading)
{
    VEC_EACH (entry, &reading->needs->entries) {
        if (entry->found.fate != FATE_CARRIED || is_folder(entry) || entry->is_in_data)
            continue;
        enum file_use use = use_by_name(path_name(entry->path));
        bool is_page = entry->edit && is_card(entry->path);
        if ((use || is_page) && !need(reading, entry, use == USE_SETTINGS || is_card(entry->path)))
            return false;
    }
    return true;
}

static void take_whole_folders(struct needs *needs)
{
    VEC_EACH (entry, &needs->entries) {
        entry->is_whole |=
            entry->parent != NOT_FOUND && needs->entries.items[entry->parent].is_whole;
        entry->is_whole |=
            entry->parent == NOT_FOUND && is_folder(entry) && names_loaders_folder(entry->path);
        entry->is_needed |= entry->is_whole && entry->found.fate == FATE_CARRIED;
    }
}

bool needs_find(struct needs *needs, const struct plan *plan, struct companions *companions,
                bool all)
{
    *needs = (struct needs){plan, companions};
    struct reading reading = {needs};
    bool ok = list_entries(needs, all) && take_by_name(&reading) && read_queue(&reading);
    free(reading.queue.items);
    take_whole_folders(needs);
    return ok;
}

void needs_free(struct needs *needs)
{
    free(needs->entries.items);
    map_free(&needs->by_path);
    map_free(&needs->by_name);
    arena_free(&needs->arena);
}
