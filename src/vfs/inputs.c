#include "vfs/inputs.h"

#include "tensor/selector.h"
#include "vfs/capture.h"

/* NULL unless a folder of that name takes inputs. */
static const struct view_format *writable_format(const char *folder)
{
    static const struct view_format *const formats[] = {&npy_view, &txt_view, &bin_view};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (str_eq(folder, formats[i]->folder))
            return formats[i];
    return NULL;
}

bool view_file_name(const struct view_format *format, const char *data, PATH_OUT(name))
{
    return path_format(name, "%.*s%s", stem_length(data), data, format->suffix);
}

/* The file or symlink NAME.bin, for the first `length` characters of the place's name. */
static struct node *find_data(const struct draft *draft, struct view_place place, size_t length)
{
    char data[PATH_MAX];
    if (!path_format(data, "%.*s" DATA_SUFFIX, (int)length, place.name))
        return NULL;
    struct node *node = tree_child(&draft->tree, place.folder, data);
    return node_is(node, FACE_FOLDER) ? NULL : node;
}

/* The length of the name without its ending, or 0 if it is no view's. */
static size_t stem_of(struct view_place place)
{
    if (place.name[0] == '.' || !ends_with(place.name, place.format->suffix))
        return 0;
    return strlen(place.name) - strlen(place.format->suffix);
}

bool place_data_name(struct view_place place, PATH_OUT(data))
{
    int stem = (int)stem_of(place);
    return stem ? path_format(data, "%.*s" DATA_SUFFIX, stem, place.name) : FAIL_CODE(ENOENT);
}

struct node *place_part(const struct draft *draft, struct view_place place, PATH_OUT(selector))
{
    size_t stem = stem_of(place);
    const char *mark = selector_mark_before(place.name, stem);
    if (!mark || find_data(draft, place, stem))
        return NULL;
    for (; mark; mark = selector_mark_before(place.name, (size_t)(mark - place.name))) {
        size_t length = (size_t)(mark - place.name);
        struct node *node = find_data(draft, place, length);
        if (node && path_format(selector, "%.*s", (int)(stem - length - 1), mark + 1))
            return looks_like_selector(selector) ? node : NULL;
    }
    return NULL;
}

struct node *place_tensor(const struct draft *draft, struct view_place place)
{
    char selector[PATH_MAX];
    struct node *whole = stem_of(place) ? find_data(draft, place, stem_of(place)) : NULL;
    return whole ? whole : place_part(draft, place, selector);
}

/* What the tree has in place of the inputs' folder, or of a folder above that. It may be a file. */
static struct node *find_input_folder(const struct tree *tree, const struct view_format *format,
                                      const struct node *folder)
{
    if (!tree_holds(tree, folder))
        return NULL;
    struct node *above = folder->parent ? find_input_folder(tree, format, folder->parent)
                                        : tree_child(tree, folder, VIEWS_FOLDER);
    if (!node_is(above, FACE_FOLDER))
        return above;
    return tree_child(tree, above, folder->parent ? folder->name : format->folder);
}

struct node *place_input_folder(const struct draft *draft, struct view_place place)
{
    struct node *folder = find_input_folder(&draft->tree, place.format, place.folder);
    return node_is(folder, FACE_FOLDER) ? folder : NULL;
}

struct node *place_input(const struct draft *draft, struct view_place place)
{
    assert(thread_has_lock());
    const struct node *folder = place_input_folder(draft, place);
    struct node *node = folder ? tree_child(&draft->tree, folder, place.name) : NULL;
    if (!node_is(node, FACE_FILE))
        return NULL;
    if (!face_is_spent_input(&node->face))
        return node;
    /* While it is in use, others must join it there, unless the tensor has moved on. */
    uint64_t basis = face_detail(&node->face).basis;
    if (!basis || (node->open && node->open->closed_at))
        return NULL;
    return basis == tensor_version(draft, place_tensor(draft, place)) ? node : NULL;
}

const char *place_input_path(const struct draft *draft, struct view_place place,
                             struct arena *arena)
{
    const struct node *folder = find_input_folder(&draft->tree, place.format, place.folder);
    const struct node *there = folder ? tree_child(&draft->tree, folder, place.name) : NULL;
    int code = 0;
    if (!tree_holds(&draft->tree, place.folder))
        code = ENOENT;
    else if (strlen(place.name) > NAME_MAX)
        code = ENAMETOOLONG;
    else if (folder && folder->face.kind != FACE_FOLDER)
        code = ENOTDIR;
    else if (node_is(there, FACE_FOLDER) && there->folder->live)
        code = EISDIR;
    if (code) {
        (void)FAIL_CODE(code);
        return NULL;
    }
    const char *path = child_path(place.folder, place.name, arena);
    return path ? arena_printf(arena, VIEWS_FOLDER "/%s/%s", place.format->folder, path) : NULL;
}

/* The model's folder that a folder below .as/FORMAT mirrors, or NULL. */
static struct node *mirrored_folder(const struct tree *tree, const struct node *written,
                                    const struct view_format **format)
{
    if (written->parent->parent == tree->root) {
        *format = writable_format(written->name);
        return tree->root;
    }
    struct node *above = mirrored_folder(tree, written->parent, format);
    struct node *folder = above ? tree_child(tree, above, written->name) : NULL;
    return node_is(folder, FACE_FOLDER) ? folder : NULL;
}

bool place_of_input(struct view_place *place, const struct draft *draft, const struct node *input)
{
    place->name = input->name;
    place->folder = mirrored_folder(&draft->tree, input->parent, &place->format);
    if (!place->folder || !place->format)
        return FAIL(ENOENT, "%s: its folder is gone", input->name);
    return true;
}
