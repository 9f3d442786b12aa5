#include "format/companions.h"

#include <unistd.h>

#include "base/mounts.h"
#include "base/report.h"
#include "format/folder.h"
#include "format/safetensors.h"

/* Weights in any format would be stale beside edited ones, and loaders might prefer them. */
static bool holds_weights(const char *name)
{
    static const char *const endings[] = {
        SAFETENSORS_SUFFIX, ".bin",  ".pt", ".pth",    ".ckpt", ".gguf",   ".h5",
        ".msgpack",         ".onnx", ".ot", ".tflite", ".bak",  ".damaged"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(name, endings[i]))
            return true;
    return is_index_of_any_format(name) || strstr(name, ".damaged.") || strstr(name, ".bak.");
}

/* A symlink to a folder could lead in a circle, and so could a mount. */
static bool is_plain_folder(const char *path)
{
    struct stat status;
    return !mounts_lie_behind(path) && lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_regular_file(const char *path)
{
    struct stat status;
    return !mounts_lie_behind(path) && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Any other subfolder may be large or private. */
static bool is_companion_folder(const char *model, const char *name)
{
    char path[PATH_MAX];
    size_t digits = strspn(name, "0123456789");
    /* sentence-transformers keeps a part of the model in each of 1_Pooling, 2_Dense and so on. */
    bool is_module = digits && name[digits] == '_' && path_sibling(path, model, "modules.json") &&
                     is_regular_file(path);
    return (is_module || str_eq(name, "additional_chat_templates")) &&
           path_sibling(path, model, name) && is_plain_folder(path);
}

static bool is_companion_file(const char *model, const char *name)
{
    char path[PATH_MAX];
    return name[0] != '.' && !holds_weights(name) && !str_eq(name, path_name(model)) &&
           path_sibling(path, model, name) && is_regular_file(path);
}

bool list_companions(const char *model, bool folder_was_named, struct listing *found)
{
    char folder[PATH_MAX];
    path_folder(folder, model);
    if (!io_list(folder, found))
        return false;
    bool is_model_folder = folder_was_named;
    size_t kept = 0;
    VEC_EACH (name, &found->names) {
        is_model_folder |= is_index_of_any_format(*name) || ends_with(*name, "config.json");
        if (is_companion_folder(model, *name) || is_companion_file(model, *name))
            found->names.items[kept++] = *name;
    }
    found->names.count = is_model_folder ? kept : 0;
    return true;
}

bool list_inside_companion(const char *folder, struct listing *found)
{
    char path[PATH_MAX];
    size_t kept = 0;
    if (!io_list(folder, found))
        return false;
    VEC_EACH (name, &found->names)
        if (**name != '.' && path_join(path, folder, *name) &&
            (is_plain_folder(path) || is_regular_file(path)))
            found->names.items[kept++] = *name;
    found->names.count = kept;
    return true;
}

void report_unreachable_companions(const char *folder)
{
    char path[PATH_MAX], target[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    if (!io_list(folder, &listing))
        return;
    VEC_EACH (name, &listing.names) {
        if (**name == '.' || holds_weights(*name) || !path_join(path, folder, *name))
            continue;
        if (mounts_lie_behind(path) && readlink(path, target, sizeof target) > 0)
            notice("%s leads into an stfs mount, and is left out; copy it yourself", path);
    }
}
