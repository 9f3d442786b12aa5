/* The records of format 1, which stfs 0.1.0 wrote. What they mean must never change. */
#include "draft/nodes.h"
#include "draft/roles.h"
#include "expr/cast.h"
#include "expr/overlay.h"
#include "format/safetensors/entry.h"
#include "journal/formats.h"
#include "journal/numbered.h"
#include "journal/v1/internal.h"
#include "journal/v1/v1.h"
#include "stage/staged_state.h"

enum { STATE_SPENT = 16, STATE_HAS_BASIS = 32 };

/* The staged bytes of one file. */
struct content {
    uint64_t id, flags;
    struct expr *bytes; /* an overlay, or a cast that nothing has been written to */
    struct node *node;  /* for such a cast: the file that it was made for */
};

struct reader {
    struct journal *journal;
    struct draft *draft;
    struct record *record;
    bool same_boot;
    struct numbered contents;
    struct arena arena;
};

struct place {
    struct node *folder;
    const char *name;
};

static void *begin(const struct resuming *resuming)
{
    struct reader *reader = mem_alloc(sizeof *reader);
    if (reader)
        *reader = (struct reader){resuming->journal, resuming->draft};
    return reader;
}

static void end(void *context)
{
    struct reader *reader = context;
    VEC_EACH (item, &reader->contents.items) {
        struct content *content = *item;
        expr_unref(content->bytes);
        if (content->node)
            node_unref(content->node, 1);
    }
    numbered_free(&reader->contents);
    arena_free(&reader->arena);
    free(reader);
}

static bool take_place(struct reader *reader, struct place *place)
{
    const char *path = record_next_word(reader->record);
    AUTO_BUF struct buf folder = {0};
    place->name = path_name(path);
    buf_add(&folder, path, (size_t)(place->name - path));
    if (!buf_ok(&folder))
        return false;
    place->folder = draft_find(reader->draft, folder.data);
    bool is_name = *place->name && !str_eq(place->name, ".") && !str_eq(place->name, "..") &&
                   strlen(place->name) <= NAME_MAX;
    if (!node_is(place->folder, FACE_FOLDER) || !is_name)
        return FAIL(EINVAL, "no place for %s", path);
    return true;
}

static struct node *take_node(struct reader *reader)
{
    struct place place;
    if (!take_place(reader, &place))
        return NULL;
    struct node *node = tree_child(&reader->draft->tree, place.folder, place.name);
    return node ? node : FAIL_NULL(EINVAL, "no file %s", place.name);
}

static struct node *take_file(struct reader *reader)
{
    struct node *node = take_node(reader);
    if (node && node->face.kind != FACE_FILE)
        return FAIL_NULL(EINVAL, "%s is no file", node->name);
    return node;
}

static const struct spec *take_spec(struct reader *reader)
{
    const char *text = record_next_word(reader->record);
    struct entry entry;
    if (!entry_read_file(&entry, text, strlen(text), name_needs_stand_in, &reader->arena))
        return NULL;
    return arena_copy(&reader->arena, &entry.spec, sizeof entry.spec);
}

static struct content *take_new_content(struct reader *reader)
{
    struct content *content = arena_alloc(&reader->arena, sizeof *content);
    if (!content)
        return NULL;
    *content = (struct content){record_next_number(reader->record)};
    if (!numbered_add(&reader->contents, content->id, content))
        return NULL;
    struct staged_store *store = &reader->journal->staged_files;
    store->last_id = max_u64(store->last_id, content->id);
    return content;
}

/* Lays the content's staged file over its bytes, if it has any. */
static bool add_staged(struct reader *reader, struct content *content)
{
    uint64_t size = content->bytes ? expr_size(content->bytes) : 0;
    struct staged_file *staged =
        staged_new(&reader->journal->staged_files, content->id, size, size);
    if (!staged)
        return false;
    staged->journal.stamp = reader->journal->stamp;
    AUTO_EXPR struct expr *base = content->bytes;
    content->bytes = overlay_of_staged(staged, base);
    staged_unref(staged);
    return content->bytes;
}

static bool show(struct reader *reader, struct node *node, struct expr *bytes)
{
    CLEANUP(face_release) struct face kept = face_copy(&node->face);
    struct face face = kept;
    face.bytes = bytes;
    return node_set_face(reader->draft, node, &face);
}

static bool read_create(struct reader *reader)
{
    struct place place;
    if (!take_place(reader, &place))
        return false;
    struct face face = new_face(FACE_FILE, (mode_t)record_next_number(reader->record), NULL);
    struct content *content = take_new_content(reader);
    if (!content || !add_staged(reader, content))
        return false;
    face.bytes = content->bytes;
    return old_create(reader->draft, place.folder, place.name, face);
}

static bool read_mkdir(struct reader *reader)
{
    struct place place;
    if (!take_place(reader, &place))
        return false;
    /* A journal that a commit wrote lists the folders around its scratch files, old or new. */
    if (tree_child(&reader->draft->tree, place.folder, place.name))
        return true;
    struct face face = new_face(FACE_FOLDER, (mode_t)record_next_number(reader->record), NULL);
    return old_create(reader->draft, place.folder, place.name, face);
}

static bool read_symlink(struct reader *reader)
{
    struct place place;
    if (!take_place(reader, &place))
        return false;
    const char *target = record_next_word(reader->record);
    CLEANUP(face_release) struct face face = new_face(FACE_LINK, LINK_MODE, NULL);
    if (!(face.detail = detail_new(&(struct detail){.target = target})))
        return false;
    return old_create(reader->draft, place.folder, place.name, face);
}

static bool read_remove(struct reader *reader)
{
    struct node *node = take_node(reader);
    return node && old_remove(reader->draft, node);
}

static bool read_rename(struct reader *reader)
{
    struct place to;
    struct node *node = take_node(reader);
    if (!node || !take_place(reader, &to))
        return false;
    return old_rename(reader->draft, node, to.folder, to.name);
}

static bool read_edit(struct reader *reader)
{
    struct node *node = take_file(reader);
    struct content *content = node ? take_new_content(reader) : NULL;
    if (!content || !(content->bytes = face_expr(&node->face, reader->draft->source)))
        return false;
    return add_staged(reader, content) && show(reader, node, content->bytes);
}

static bool read_state(struct reader *reader)
{
    struct content *content = numbered_find(&reader->contents, record_next_number(reader->record));
    /* Past damage, the record that was to give it bytes may have failed. */
    if (!content || !content->bytes)
        return FAIL(EINVAL, "a bad file number");
    if (!content->bytes->staged) {
        bool is_shown = content->node->face.bytes == content->bytes;
        if (!add_staged(reader, content))
            return false;
        if (is_shown && !show(reader, content->node, content->bytes))
            return false;
    }
    struct staged_state state = staged_state_read(reader->record);
    content->flags = state.flags;
    return staged_replay(content->bytes->staged, state, reader->record, reader->same_boot);
}

static bool read_restore(struct reader *reader)
{
    return old_restore(reader->draft, record_next_word(reader->record));
}

static bool read_spec(struct reader *reader)
{
    struct node *node = take_file(reader);
    const struct spec *spec = node ? take_spec(reader) : NULL;
    if (!spec)
        return false;
    if (!node->face.bytes)
        return FAIL(EINVAL, "%s is no staged file", node->name);
    AUTO_DETAIL struct detail *detail =
        detail_new(&(struct detail){spec, .size = expr_size(node->face.bytes)});
    struct face face = node->face;
    face.nature = NATURE_TENSOR;
    face.detail = detail;
    return detail && node_set_face(reader->draft, node, &face);
}

static bool read_cast(struct reader *reader)
{
    struct node *data = take_file(reader);
    struct content *content = data ? take_new_content(reader) : NULL;
    const struct spec *from = content ? take_spec(reader) : NULL;
    if (!from)
        return false;
    struct spec to = *from;
    if (!(to.dtype = dtype_find(record_next_word(reader->record))))
        return FAIL(EINVAL, "an unknown dtype");
    AUTO_EXPR struct expr *uncast = face_expr(&data->face, reader->draft->source);
    if (!uncast || !(content->bytes = expr_cast(uncast, from->dtype, to.dtype)))
        return false;
    content->node = node_ref(data);
    return old_set_tensor(reader->draft, data->parent, data->name, content->bytes, &to);
}

static bool read_assign(struct reader *reader)
{
    struct place to;
    struct node *work = take_file(reader);
    const struct spec *spec = work && take_place(reader, &to) ? take_spec(reader) : NULL;
    if (!spec)
        return false;
    AUTO_EXPR struct expr *bytes = expr_ref(work->face.bytes);
    if (!bytes)
        return FAIL(EINVAL, "%s is no staged file", work->name);
    node_remove(reader->draft, work);
    return old_set_tensor(reader->draft, to.folder, to.name, bytes, spec);
}

static bool read_switch_layout(struct reader *reader)
{
    return old_switch_layout(reader->draft);
}

static enum record_outcome apply(void *context, struct record *record, bool same_boot)
{
    static const struct {
        const char *verb;
        bool (*read)(struct reader *);
    } verbs[] = {
        {"state", read_state},     {"create", read_create},   {"edit", read_edit},
        {"rename", read_rename},   {"remove", read_remove},   {"mkdir", read_mkdir},
        {"symlink", read_symlink}, {"restore", read_restore}, {"cast", read_cast},
        {"assign", read_assign},   {"spec", read_spec},       {"switch-layout", read_switch_layout},
    };
    struct reader *reader = context;
    reader->record = record;
    reader->same_boot = same_boot;
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (!str_eq(record->verb, verbs[i].verb))
            continue;
        draft_lock(reader->draft);
        bool ok = verbs[i].read(reader);
        draft_unlock(reader->draft);
        return ok ? RECORD_APPLIED : RECORD_FAILED;
    }
    return RECORD_UNKNOWN;
}

/* Moves into a file's face what format 1 kept with its content. */
static bool finish_file(struct reader *reader, struct node *node)
{
    struct staged_file *staged = node->face.bytes->staged;
    const struct content *content = numbered_find(&reader->contents, staged->id);
    AUTO_DETAIL struct detail *detail = NULL;
    AUTO_EXPR struct expr *bytes =
        staged->limit ? expr_ref(node->face.bytes) : overlay_of_staged(staged, NULL);
    struct face face = node->face;
    if (!(face.bytes = bytes))
        return false;
    if (node_role(reader->draft, node) == ROLE_VIEW_INPUT) {
        if (content->flags & STATE_SPENT && !staged->suspect)
            face.nature = NATURE_SPENT_INPUT;
        /* Versions of views end with their mount, so this one matches none. */
        if (content->flags & STATE_HAS_BASIS) {
            if (!(detail = detail_new(&(struct detail){.basis = 1})))
                return false;
            face.detail = detail;
        }
    }
    return node_set_face(reader->draft, node, &face);
}

static bool finish(void *context)
{
    struct reader *reader = context;
    bool ok = true;
    draft_lock(reader->draft);
    TREE_EACH (node, &reader->draft->tree)
        if (ok && node->face.bytes && node->face.bytes->staged)
            ok = finish_file(reader, node);
    draft_unlock(reader->draft);
    return ok;
}

static bool may_name_scratch(struct record *record, struct journal_head *head)
{
    /* The stricter layout errs on the safe side. */
    if (str_eq(record->verb, "switch-layout"))
        head->tree = false;
    const char *path = record_next_word(record);
    if (str_eq(record->verb, "rename"))
        path = record_next_word(record);
    else if (!str_eq(record->verb, "create"))
        return false;
    enum role role = path_role(path, (struct naming){head->tree});
    return role == ROLE_SCRATCH || role == ROLE_VIEW_INPUT;
}

const struct format_reader format_1_reader = {begin, apply, finish, end, may_name_scratch};
