#include "model/resume.h"

#include <stdio.h>

#include "format/entry.h"
#include "format/tamper.h"
#include "model/assign.h"
#include "model/edits.h"
#include "model/nodes.h"
#include "model/staging.h"
#include "store/replay.h"

struct replay {
    struct workspace *ws;
    struct record *record;
    bool same_boot;
    VEC(struct content *) contents;
    struct map by_id;
    uint64_t highest_id;
    struct arena arena;
};

struct place {
    struct node *folder;
    const char *name;
};

struct id_text {
    char digits[21];
};

static struct id_text id_text(uint64_t id)
{
    struct id_text text;
    snprintf(text.digits, sizeof text.digits, "%" PRIu64, id);
    return text;
}

static struct content *find_content(const struct replay *replay, uint64_t id)
{
    uint32_t position = map_get(&replay->by_id, id_text(id).digits);
    return position == NOT_FOUND ? NULL : replay->contents.items[position];
}

/* Makes the next content get the id that the record names. */
static bool take_id(struct replay *replay)
{
    uint64_t id = record_next_number(replay->record);
    replay->ws->last_content_id = id - 1;
    replay->highest_id = max_u64(replay->highest_id, id);
    return (id && id < INT64_MAX && !find_content(replay, id)) || FAIL(EINVAL, "a bad file number");
}

static bool remember(struct replay *replay, struct content *content)
{
    const char *key = arena_strdup(&replay->arena, id_text(content->id).digits);
    return key && VEC_PUSH(&replay->contents, content) && content_ref(content) &&
           map_add(&replay->by_id, key, replay->contents.count - 1, NULL);
}

static bool take_place(struct replay *replay, struct place *place)
{
    struct tree *tree = &replay->ws->tree;
    const char *path = record_next_word(replay->record);
    AUTO_BUF struct buf folder = {0};
    place->name = path_name(path);
    buf_add(&folder, path, (size_t)(place->name - path));
    if (!buf_ok(&folder))
        return false;
    place->folder = tree_find(tree, tree->root, folder.data);
    return (place->folder && *place->name && !str_eq(place->name, ".") &&
            !str_eq(place->name, "..")) ||
           FAIL(EINVAL, "no place for %s", path);
}

static struct node *take_node(struct replay *replay)
{
    struct place place;
    if (!take_place(replay, &place))
        return NULL;
    struct node *node = tree_child(&replay->ws->tree, place.folder, place.name);
    if (!node)
        error_set(EINVAL, "no file %s", place.name);
    return node;
}

static bool replay_source(struct replay *replay)
{
    struct workspace *ws = replay->ws;
    uint64_t fingerprint;
    ws->journal_bound = true;
    if (!source_fingerprint(ws->source, true, &fingerprint))
        return false;
    if (fingerprint == record_next_number(replay->record))
        return true;
    if (!source_fingerprint(ws->source, false, &fingerprint))
        return false;
    bool only_times =
        record_has_more(replay->record) && fingerprint == record_next_number(replay->record);
    if (only_times && ws->options.trust_times)
        return true;
    error_set(ESTALE, "%s has changed since edits to it were staged", ws->source->path);
    return only_times &&
           FAIL_HINT("it may only have been touched or copied, and if so `stfs commit --force "
                     "SOURCE -o output=PATH` saves them to a new place");
}

static bool replay_create(struct replay *replay)
{
    struct place place;
    if (!take_place(replay, &place))
        return false;
    mode_t mode = (mode_t)record_next_number(replay->record);
    struct node *node =
        take_id(replay) ? edit_create(replay->ws, place.folder, place.name, mode) : NULL;
    return node && remember(replay, node->content);
}

static bool replay_mkdir(struct replay *replay)
{
    struct place place;
    if (!take_place(replay, &place))
        return false;
    /* A journal that a commit wrote lists the folders around its scratch files, old or new. */
    return tree_child(&replay->ws->tree, place.folder, place.name) ||
           edit_make_folder(replay->ws, place.folder, place.name,
                            (mode_t)record_next_number(replay->record));
}

static bool replay_symlink(struct replay *replay)
{
    struct place place;
    return take_place(replay, &place) &&
           edit_make_link(replay->ws, place.folder, place.name, record_next_word(replay->record));
}

static bool replay_remove(struct replay *replay)
{
    struct node *node = take_node(replay);
    return node && edit_remove(replay->ws, node);
}

static bool replay_rename(struct replay *replay)
{
    struct place to;
    struct node *node = take_node(replay);
    return node && take_place(replay, &to) && edit_rename(replay->ws, node, to.folder, to.name);
}

static bool replay_edit(struct replay *replay)
{
    struct node *node = take_node(replay);
    return node && (node->kind == NODE_FILE || FAIL(EINVAL, "%s is no file", node->name)) &&
           take_id(replay) && edit_stage_content(replay->ws, node) &&
           remember(replay, node->content);
}

static bool replay_state(struct replay *replay)
{
    struct content *content = find_content(replay, record_next_number(replay->record));
    return content ? staging_replay(content, replay->record, replay->same_boot)
                   : FAIL(EINVAL, "a bad file number");
}

static bool replay_restore(struct replay *replay)
{
    return edit_restore(replay->ws, record_next_word(replay->record));
}

static const struct spec *take_spec(struct replay *replay)
{
    const char *text = record_next_word(replay->record);
    struct entry entry;
    return entry_read_file(&entry, text, strlen(text), name_needs_stand_in, &replay->arena)
               ? arena_copy(&replay->arena, &entry.spec, sizeof entry.spec)
               : NULL;
}

static bool replay_spec(struct replay *replay)
{
    struct node *node = take_node(replay);
    const struct spec *spec = node ? take_spec(replay) : NULL;
    if (!spec || !(node_is_edited(node) || FAIL(EINVAL, "%s is no staged file", node->name)) ||
        !(spec = spec_copy(spec, &replay->ws->specs)))
        return false;
    node->birth = BORN_DATA;
    node->spec = spec;
    return true;
}

static bool replay_cast(struct replay *replay)
{
    struct node *data = take_node(replay);
    const struct spec *from = data && take_id(replay) ? take_spec(replay) : NULL;
    const struct dtype *to = from ? dtype_find(record_next_word(replay->record)) : NULL;
    return from && (to || FAIL(EINVAL, "an unknown dtype")) &&
           (data = assign_cast(replay->ws, data, from, to)) && remember(replay, data->content);
}

static bool replay_assign(struct replay *replay)
{
    struct place to;
    struct node *work = take_node(replay);
    const struct spec *spec = work && take_place(replay, &to) ? take_spec(replay) : NULL;
    return spec && assign_bytes(replay->ws, work, to.folder, to.name, spec);
}

static bool replay_switch_layout(struct replay *replay)
{
    return edit_switch_layout(replay->ws);
}

static bool replay_model(struct replay *replay)
{
    return true;
}

static bool replay_record(void *context, struct record *record, bool same_boot, bool *stop)
{
    static const struct {
        const char *verb;
        bool (*apply)(struct replay *);
    } verbs[] = {
        {"state", replay_state},     {"create", replay_create},
        {"edit", replay_edit},       {"rename", replay_rename},
        {"remove", replay_remove},   {"mkdir", replay_mkdir},
        {"symlink", replay_symlink}, {"restore", replay_restore},
        {"source", replay_source},   {"switch-layout", replay_switch_layout},
        {"model", replay_model},     {"cast", replay_cast},
        {"assign", replay_assign},   {"spec", replay_spec},
    };
    struct replay *replay = context;
    replay->record = record;
    replay->same_boot = same_boot;
    *stop = false;
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (!str_eq(record->verb, verbs[i].verb))
            continue;
        if (verbs[i].apply(replay) && (!record->malformed || FAIL(EINVAL, "a malformed record")))
            return true;
        return last_error()->code != ESTALE && FAIL_IN("cannot replay \"%s\" from %s", record->verb,
                                                       replay->ws->stage.journal_path);
    }
    return FAIL(EINVAL, "%s has a record that this stfs does not know (\"%s\"); use a newer one",
                replay->ws->stage.journal_path, record->verb);
}

static bool is_in_use(void *context, uint64_t id)
{
    const struct content *content = find_content(context, id);
    return content && !content->dropped;
}

static bool settle(struct replay *replay)
{
    struct workspace *ws = replay->ws;
    VEC_EACH (content, &replay->contents)
        if (!(*content)->dropped && !staging_settle(*content))
            return false;
    TREE_EACH (node, &ws->tree)
        if (node->kind == NODE_FILE && node->content)
            node->mtime = node->content->mtime;
    /* The removals must be durable before the data goes. */
    return stage_sync(&ws->stage) && stage_sweep(&ws->stage, is_in_use, replay);
}

bool resume_edits(struct workspace *ws)
{
    struct replay replay = {.ws = ws};
    ws->replaying = true;
    bool ok = stage_replay(&ws->stage, replay_record, &replay);
    ws->replaying = false;
    ws->last_content_id = replay.highest_id;
    ok = ok && settle(&replay);
    VEC_EACH (content, &replay.contents)
        content_unref(*content);
    free(replay.contents.items);
    map_free(&replay.by_id);
    arena_free(&replay.arena);
    return ok;
}

static bool read_head(void *context, struct record *record, bool same_boot, bool *stop)
{
    struct journal_head *head = context;
    head->present = *stop = true;
    head->on_output = str_eq(record_next_word(record), "output");
    head->tree = str_eq(record_next_word(record), "tree");
    if (head->on_output)
        snprintf(head->model, sizeof head->model, "%s", path_name(record_next_word(record)));
    return (str_eq(record->verb, "model") && !record->malformed) ||
           FAIL(EINVAL, "the journal of staged edits does not say which model it is for");
}

bool resume_read_head(struct workspace *ws, struct journal_head *head)
{
    *head = (struct journal_head){0};
    return stage_replay(&ws->stage, read_head, head);
}

bool resume_peek_head(const struct workspace *ws, struct journal_head *head)
{
    struct stage stage = ws->stage;
    struct stat status;
    *head = (struct journal_head){0};
    bool ok = file_open_regular(&stage.journal, stage.journal_path, &status) &&
              stage_replay(&stage, read_head, head);
    file_close(&stage.journal);
    return ok;
}

struct scratch_search {
    bool tree, found;
};

static bool look_for_scratch(void *context, struct record *record, bool same_boot, bool *stop)
{
    struct scratch_search *search = context;
    const char *path = record_next_word(record);
    if (str_eq(record->verb, "model") || str_eq(record->verb, "switch-layout")) {
        search->tree = str_eq(record_next_word(record), "tree");
        return true;
    }
    if (str_eq(record->verb, "rename"))
        path = record_next_word(record);
    else if (!str_eq(record->verb, "create"))
        return true;
    *stop = search->found = !(ends_with(path, DATA_SUFFIX) || ends_with(path, SPEC_SUFFIX)) ||
                            path[0] == '.' || strstr(path, search->tree ? "/." : "/");
    return true;
}

bool resume_may_hold_scratch(struct workspace *ws)
{
    struct scratch_search search = {0};
    return !stage_replay(&ws->stage, look_for_scratch, &search) || search.found;
}
