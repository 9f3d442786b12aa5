#include "format/container.h"

#include "format/torch/checkpoint.h"
#include "format/torch/checksums.h"
#include "format/torch/zip.h"

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

bool starts_like_pickle(const char *head, size_t length)
{
    return length > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

/* A zip archive, or the legacy format's magic number in any protocol of pickle. */
static bool starts_like_checkpoint(const char *head, size_t length)
{
    enum { MAGIC_REACH = 24 };
    return starts_with(head, "PK\x03\x04") || starts_with(head, "L119547037146038801333356L") ||
           (starts_like_pickle(head, length) &&
            memmem(head, MAGIC_REACH, MAGIC("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19")));
}

/* Adds the next step to the last error if the file is a zip archive that holds no checkpoint. */
static void advise_on_archive(struct file file, uint64_t size)
{
    struct error cause = *last_error();
    CLEANUP(zip_free) struct zip zip = {0};
    bool is_zip = zip_list(&zip, file, size);
    *last_error() = cause;
    if (!is_zip)
        return;
    const struct zip_entry *largest = NULL;
    VEC_EACH (entry, &zip.entries) {
        if (str_eq(path_name(entry->name), "data.pkl"))
            return;
        if (!largest || entry->size > largest->size)
            largest = entry;
    }
    if (largest && ends_with(largest->name, ".npy"))
        error_append("it holds NumPy arrays, so save them with safetensors.numpy.save_file");
    else if (largest)
        error_append("unzip it, and name the model inside, which may be %.200s", largest->name);
}

static bool read_shard(struct source *source, struct shard *shard,
                       const struct source_options *options)
{
    if (checkpoint_read(source, shard, options->key))
        return true;
    if (last_error()->code == EINVAL)
        advise_on_archive(shard->file, (uint64_t)shard->status.st_size);
    return false;
}

static bool finish(struct source *source, const struct source_options *options)
{
    return (!options->verify || checksums_drop_damaged(source)) &&
           checkpoint_finish(source, !options->untie);
}

const struct container torch_container = {
    .name = "PyTorch checkpoint",
    .sniff = starts_like_checkpoint,
    .read = read_shard,
    .finish = finish,
    .has_views = true,
    .has_checksums = true,
};
