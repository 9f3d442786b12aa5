#include "format/torch/checksums.h"

#include <zlib.h>

#include "base/report.h"
#include "format/component.h"
#include "format/shard.h"
#include "format/torch/zip.h"

#define CHUNK_SIZE MIB
enum { MISMATCHES_NAMED = 100 };

struct verifying {
    struct checksums *result;
    const struct source *source;
    bool reads_all;
    VEC(const struct tensor *) tensors; /* the wanted ones, by shard and offset */
    size_t next;                        /* the first of those that no entry so far lies behind */
    void *chunk;
};

/* Some of those tensors. */
struct run {
    size_t first, end;
};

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

static int compare_entries(const void *a, const void *b)
{
    return compare_u64(((const struct zip_entry *)a)->offset,
                       ((const struct zip_entry *)b)->offset);
}

static bool lies_before(const struct verifying *verifying, size_t position, uint32_t shard,
                        uint64_t offset)
{
    if (position >= verifying->tensors.count)
        return false;
    const struct tensor *tensor = verifying->tensors.items[position];
    return tensor->shard < shard || (tensor->shard == shard && tensor->offset < offset);
}

/* The entries come in order. */
static struct run tensors_in(struct verifying *verifying, uint32_t shard,
                             const struct zip_entry *entry)
{
    while (lies_before(verifying, verifying->next, shard, entry->offset))
        verifying->next++;
    struct run run = {verifying->next};
    while (lies_before(verifying, verifying->next, shard, entry->offset + entry->size))
        verifying->next++;
    run.end = verifying->next;
    return run;
}

static bool add_mismatch(const struct verifying *verifying, const struct shard *shard,
                         const struct zip_entry *entry, struct run run)
{
    struct checksums *result = verifying->result;
    assert(run.end <= verifying->tensors.count && (verifying->tensors.items || !run.end));
    for (size_t i = run.first; i < run.end; i++)
        result->is_damaged[source_position(verifying->source, verifying->tensors.items[i])] = true;
    if (++result->failed > MISMATCHES_NAMED)
        return true;
    const struct tensor *tensor = run.first < run.end ? verifying->tensors.items[run.first] : NULL;
    const char *message =
        arena_printf(&result->arena, "%s: the checksum (CRC-32) of its entry %.200s is wrong",
                     shard->name, entry->name);
    if (message && tensor)
        message = arena_printf(&result->arena, "%s, and that holds tensor \"%.200s\"", message,
                               tensor->name);
    return message && VEC_PUSH(&result->mismatches, message);
}

static bool verify_shard(struct verifying *verifying, const struct shard *shard)
{
    CLEANUP(zip_free) struct zip zip = {0};
    uint32_t position = (uint32_t)(shard - verifying->source->shards.items);
    uint64_t bytes_left = (uint64_t)shard->status.st_size;
    if (!zip_list(&zip, shard->file, bytes_left))
        return false;
    VEC_SORT(&zip.entries, compare_entries);
    VEC_EACH (entry, &zip.entries) {
        uint32_t crc;
        if (entry->size > bytes_left)
            return FAIL(EINVAL, "%s is damaged: its zip entries overlap", shard->file.path);
        bytes_left -= entry->size;
        struct run run = tensors_in(verifying, position, entry);
        bool is_unused = run.first == run.end && strstr(entry->name, "data/");
        if (!entry->plain || (!verifying->reads_all && (is_unused || !entry->crc)))
            continue;
        if (!compute(shard, entry, verifying->chunk, &crc))
            return false;
        if (crc == entry->crc)
            continue;
        if (!entry->crc)
            verifying->result->some_absent = true;
        else if (!add_mismatch(verifying, shard, entry, run))
            return false;
    }
    return true;
}

static bool verify_shards(struct verifying *verifying, const bool *wanted)
{
    const struct source *source = verifying->source;
    struct checksums *result = verifying->result;
    result->is_damaged = mem_zeroed(source->model.tensors.count, sizeof *result->is_damaged);
    if (!result->is_damaged || !(verifying->chunk = mem_alloc(CHUNK_SIZE)))
        return false;
    VEC_EACH (tensor, &source->model.tensors) {
        bool is_wanted = !wanted || wanted[source_position(source, tensor)];
        if (is_wanted && tensor->size && !tensor->lost && !VEC_PUSH(&verifying->tensors, tensor))
            return false;
    }
    VEC_SORT(&verifying->tensors, compare_tensor_places);
    VEC_EACH (shard, &source->shards) {
        struct component owner = component_at(source, component_of(source, shard->name));
        if (shard->file.fd < 0 || !owner.source->container->has_checksums)
            continue;
        if (!shard->is_zip)
            result->some_absent = true;
        else if (!verify_shard(verifying, shard))
            return false;
    }
    if (result->failed <= MISMATCHES_NAMED)
        return true;
    const char *rest = arena_printf(&result->arena, "and %" PRIu64 " more wrong checksums",
                                    result->failed - MISMATCHES_NAMED);
    return rest && VEC_PUSH(&result->mismatches, rest);
}

static bool verify(struct verifying verifying, const bool *wanted)
{
    uint64_t total = 0;
    VEC_EACH (shard, &verifying.source->shards)
        total += shard->is_zip ? (uint64_t)shard->status.st_size : 0;
    progress_begin("verifying", total);
    bool ok = verify_shards(&verifying, wanted);
    progress_end();
    free(verifying.tensors.items);
    free(verifying.chunk);
    return ok;
}

bool checksums_verify(struct checksums *result, const struct source *source)
{
    return verify((struct verifying){result, source, .reads_all = true}, NULL);
}

bool checksums_verify_tensors(struct checksums *result, const struct source *source,
                              const bool *wanted)
{
    return verify((struct verifying){result, source}, wanted);
}

void checksums_free(struct checksums *result)
{
    free(result->mismatches.items);
    free(result->is_damaged);
    arena_free(&result->arena);
}

bool checksums_drop_damaged(struct source *source)
{
    CLEANUP(checksums_free) struct checksums result = {0};
    if (!checksums_verify_tensors(&result, source, NULL))
        return false;
    VEC_EACH (tensor, &source->model.tensors)
        tensor->lost |= result.is_damaged[source_position(source, tensor)];
    VEC_EACH (message, &result.mismatches)
        if (!source_add_fault(source, FAULT_DATA_MISSING, "%s", *message))
            return false;
    return true;
}
