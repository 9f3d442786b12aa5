/* Stages store the results, so none of this may ever change. */
#include "format/fingerprint.h"

#include "base/byte_order.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/overlap.h"
#include "expr/strided.h"
#include "format/shard.h"

enum { PLACES = SAMPLES_MAX + 1, SAMPLE_SIZE = 4096, SAMPLES_IN_ALL = 64, SHARDS_AT_ONCE = 64 };

/* Samples tell apart two fine-tunes of one model whose times were reset, as in an image. */
struct samples {
    char bytes[PLACES][SAMPLE_SIZE];
    size_t lengths[PLACES]; /* 0 for a place that is left out */
    bool is_read;
};

struct sampling {
    const struct source *source;
    unsigned count;
    size_t first_shard;
    struct samples *found;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    unsigned char bytes[8];
    store_little_endian(bytes, sizeof bytes, value);
    return hash_bytes(bytes, sizeof bytes, hash);
}

static bool counts(const struct shard *shard)
{
    return shard->file.fd >= 0 && !shard->late;
}

/* The places move on from shard to shard, so that they do not all fall into one kind of tensor. */
static void read_samples(void *context, size_t index)
{
    const struct sampling *sampling = context;
    size_t number = sampling->first_shard + index;
    const struct shard *shard = &sampling->source->shards.items[number];
    struct samples *samples = &sampling->found[index];
    uint64_t size = (uint64_t)shard->status.st_size;
    samples->is_read = true;
    for (size_t i = 0; i < PLACES && samples->is_read; i++) {
        uint64_t offset = i * max_u64(size / PLACES, SAMPLE_SIZE);
        bool is_taken = counts(shard) && (!i || (i + number) % SAMPLES_MAX < sampling->count);
        samples->lengths[i] = is_taken ? bytes_within(size, offset, SAMPLE_SIZE) : 0;
        if (samples->lengths[i])
            samples->is_read = shard_read(shard, samples->bytes[i], samples->lengths[i], offset);
    }
}

static uint64_t mix_shard(uint64_t hash, const struct shard *shard, int64_t time,
                          const struct samples *samples)
{
    hash = mix(mix(hash, (uint64_t)shard->status.st_size), (uint64_t)time);
    for (size_t i = 0; i < PLACES; i++)
        if (samples->lengths[i])
            hash = hash_bytes(samples->bytes[i], samples->lengths[i], hash);
    return hash;
}

static bool mix_shards(struct fingerprint *print, struct sampling *sampling, size_t count)
{
    overlap_waits(count, read_samples, sampling);
    for (size_t i = 0; i < count; i++) {
        const struct shard *shard = &sampling->source->shards.items[sampling->first_shard + i];
        const struct samples *samples = &sampling->found[i];
        /* The cause of a failure stayed with the thread that met it. */
        if (!samples->is_read)
            read_samples(sampling, i);
        if (!samples->is_read)
            return false;
        if (!counts(shard))
            continue;
        print->with_times =
            mix_shard(print->with_times, shard, time_from_spec(shard->status.st_mtim), samples);
        print->timeless = mix_shard(print->timeless, shard, 0, samples);
    }
    return true;
}

/* Under two keys of one checkpoint, the same names and ranges can be different views and ties. */
static uint64_t mix_views(const struct source *source, uint64_t hash)
{
    VEC_EACH (tensor, &source->model.tensors) {
        if (tensor->late)
            continue;
        hash = hash_string(tensor->spec.dtype->name, hash);
        for (size_t i = 0; i < tensor->spec.rank; i++)
            hash = mix(hash, tensor->spec.shape[i]);
        const struct strided *view = expr_as_strided(tensor->expr);
        for (size_t i = 0; view && i < view->rank; i++)
            hash = mix(mix(hash, view->axes[i].stride), view->changes);
    }
    VEC_EACH (pair, &source->model.metadata.pairs)
        hash = hash_string(pair->value, hash_string(pair->key, hash));
    return hash;
}

static uint64_t mix_tensors(const struct source *source, uint64_t hash)
{
    VEC_EACH (tensor, &source->model.tensors)
        if (!tensor->late)
            hash = mix(mix(hash_string(tensor->name, hash), tensor->offset), tensor->size);
    if (source->container->has_views)
        hash = mix_views(source, hash);
    /* F16 and BF16 have one size, and a config can change what the same files stand for. */
    VEC_EACH (tensor, &source->model.tensors)
        if (tensor->recipe)
            hash = hash_string(tensor->recipe, hash);
    return hash;
}

unsigned fingerprint_samples(const struct source *source)
{
    uint64_t share = SAMPLES_IN_ALL / max_u64(source->shards.count, 1);
    return (unsigned)min_u64(max_u64(share, 1), SAMPLES_MAX);
}

bool fingerprint_take(struct fingerprint *fingerprint, const struct source *source,
                      unsigned samples)
{
    size_t count = source->shards.count;
    AUTO_FREE struct samples *found = mem_zeroed(min_u64(count, SHARDS_AT_ONCE), sizeof *found);
    if (!found)
        return false;
    *fingerprint = (struct fingerprint){0};
    for (size_t first = 0; first < count; first += SHARDS_AT_ONCE)
        if (!mix_shards(fingerprint, &(struct sampling){source, samples, first, found},
                        bytes_within(count, first, SHARDS_AT_ONCE)))
            return false;
    fingerprint->with_times = mix_tensors(source, fingerprint->with_times);
    fingerprint->timeless = mix_tensors(source, fingerprint->timeless);
    return true;
}
