#include "format/torch/checksums.h"

#include <zlib.h>

#include "base/report.h"
#include "format/component.h"
#include "format/shard.h"
#include "format/torch/zip.h"

#define CHUNK_SIZE MIB
enum { MISMATCHES_NAMED = 100 };

static bool compute(const struct shard *shard, const struct zip_entry *entry, void *chunk,
                    uint32_t *crc)
{
    *crc = 0;
    for (uint64_t at = 0; at < entry->size; at += CHUNK_SIZE) {
        size_t size = bytes_within(entry->size, at, CHUNK_SIZE);
        if (!shard_read(shard, chunk, size, entry->offset + at) || !progress_add(size))
            return false;
        *crc = (uint32_t)crc32(*crc, chunk, (uInt)size);
    }
    return true;
}

static const struct tensor *first_tensor_in(const struct source *source, const struct shard *shard,
                                            const struct zip_entry *entry)
{
    VEC_EACH (tensor, &source->tensors)
        if (&source->shards.items[tensor->shard] == shard && tensor->size &&
            tensor->offset - entry->offset < entry->size)
            return tensor;
    return NULL;
}

static bool add_mismatch(struct checksums *result, const struct source *source,
                         const struct shard *shard, const struct zip_entry *entry)
{
    if (++result->failed > MISMATCHES_NAMED)
        return true;
    const struct tensor *tensor = first_tensor_in(source, shard, entry);
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%s: the checksum (CRC-32) of its entry %.200s is wrong", shard->name,
               entry->name);
    if (tensor)
        buf_printf(&text, ", and that holds tensor \"%.200s\"", tensor->name);
    if (!buf_ok(&text))
        return false;
    const char *message = arena_strdup(&result->arena, text.data);
    return message && VEC_PUSH(&result->mismatches, message);
}

static bool verify_shard(struct checksums *result, const struct source *source,
                         const struct shard *shard, void *chunk)
{
    CLEANUP(zip_free) struct zip zip = {0};
    uint64_t bytes_left = (uint64_t)shard->status.st_size;
    if (!zip_list(&zip, shard->file, bytes_left))
        return false;
    VEC_EACH (entry, &zip.entries) {
        uint32_t crc;
        if (entry->size > bytes_left)
            return FAIL(EINVAL, "%s is damaged: its zip entries overlap", shard->file.path);
        bytes_left -= entry->size;
        if (!entry->plain)
            continue;
        if (!compute(shard, entry, chunk, &crc))
            return false;
        if (crc == entry->crc)
            continue;
        if (!entry->crc)
            result->some_absent = true;
        else if (!add_mismatch(result, source, shard, entry))
            return false;
    }
    return true;
}

static bool verify_shards(struct checksums *result, const struct source *source)
{
    AUTO_FREE void *chunk = mem_alloc(CHUNK_SIZE);
    if (!chunk)
        return false;
    VEC_EACH (shard, &source->shards) {
        struct component owner = component_at(source, component_of(source, shard->name));
        if (shard->file.fd < 0 || !owner.model->is_checkpoint)
            continue;
        if (!shard->is_zip)
            result->some_absent = true;
        else if (!verify_shard(result, source, shard, chunk))
            return false;
    }
    if (result->failed <= MISMATCHES_NAMED)
        return true;
    const char *rest = arena_printf(&result->arena, "and %" PRIu64 " more wrong checksums",
                                    result->failed - MISMATCHES_NAMED);
    return rest && VEC_PUSH(&result->mismatches, rest);
}

bool checksums_verify(struct checksums *result, const struct source *source)
{
    uint64_t total = 0;
    VEC_EACH (shard, &source->shards)
        total += shard->is_zip ? (uint64_t)shard->status.st_size : 0;
    progress_begin("verifying", total);
    bool ok = verify_shards(result, source);
    progress_end();
    return ok;
}

void checksums_free(struct checksums *result)
{
    free(result->mismatches.items);
    arena_free(&result->arena);
}
