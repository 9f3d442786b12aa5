#include "cli/outputs.h"

#include <ctype.h>

#include "base/text.h"
#include "cli/suggest.h"
#include "format/gguf/gguf.h"
#include "format/locate/hub.h"
#include "format/safetensors/header.h"
#include "swap/swap.h"

#define FILE_ENDINGS                                                                              \
    ".gguf .ggml .pt .pth .pt2 .pte .ckpt .bin .sft .st .npy .npz .onnx .ort .h5 .hdf5 .keras "   \
    ".pb .tflite .msgpack .pkl .pickle .joblib .mlmodel .engine .nemo .pdparams .json .txt .zip " \
    ".tar .tgz .gz .bz2 .xz .zst .7z"

static bool names_file_format(const char *ending)
{
    char lower[sizeof SAFETENSORS_SUFFIX + 2];
    size_t length = strlen(ending);
    if (length >= sizeof lower)
        return false;
    for (size_t i = 0; i <= length; i++)
        lower[i] = (char)tolower((unsigned char)ending[i]);
    struct suggestion misspelt = {0};
    suggest(&misspelt, lower, SAFETENSORS_SUFFIX);
    return misspelt.word || has_word(FILE_ENDINGS, lower);
}

static bool check_outside_cache(const char *given)
{
    if (!hub_would_hold(given))
        return true;
    return FAIL(EINVAL,
                "%s is in the Hugging Face cache, where it would pass for a download or be cleared "
                "away with one; name a place outside it",
                given);
}

static bool check_ending(const char *given)
{
    const char *ending = strrchr(path_name(given), '.');
    if (!ending || !names_file_format(ending) || path_is_folder(given))
        return true;
    return FAIL(EINVAL, "%s is named like a file, but would become a folder; for that, write %s/",
                given, given);
}

bool check_folder_name(const char *given)
{
    return check_outside_cache(given) && check_ending(given);
}

/* The finished folder takes the place of the empty one, in one rename. */
static bool check_replaceable(const char *folder)
{
    char real[PATH_MAX], here[PATH_MAX];
    struct statx status;
    if (!path_real(real, folder) || !swap_can_create(real))
        return true;
    if (path_real(here, ".") && str_eq(real, here))
        return FAIL(EINVAL,
                    "the output %s is the current folder, which the finished one would replace; "
                    "run stfs from outside it, or name a folder inside it",
                    folder);
    if (statx(AT_FDCWD, real, 0, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return FAIL(EINVAL,
                    "the output %s is a mountpoint, which cannot be filled in one step; name a "
                    "folder inside it",
                    folder);
    return true;
}

bool check_output_name(const char *given)
{
    if (!*given)
        return FAIL(EINVAL, "the output's name is empty");
    if (!check_outside_cache(given))
        return false;
    if (container_of_name(given))
        return true;
    if (ends_with(given, SAFETENSORS_SUFFIX "/"))
        return FAIL(EINVAL,
                    "%s is named both like a file and like a folder; leave out the / for one "
                    "file, or the " SAFETENSORS_SUFFIX " for a model folder",
                    given);
    if (!check_ending(given))
        return FAIL_HINT("the files that stfs writes end in " SAFETENSORS_SUFFIX
                         " or " GGUF_SUFFIX);
    return check_replaceable(given);
}

bool claim_output_folder(const char *given, bool *is_new)
{
    *is_new = ends_with(given, GGUF_SUFFIX "/") && !path_exists(given);
    return !*is_new || mkdir(given, 0777) == 0 || FAIL_ERRNO("cannot create %s", given);
}

const char *resolve_output(const char *given, struct arena *arena)
{
    char real[PATH_MAX];
    if (!path_is_folder(given) || !path_real(real, given))
        return given;
    return arena_strdup(arena, real);
}
