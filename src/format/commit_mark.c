#include "format/commit_mark.h"

#include "base/byte_order.h"
#include "base/report.h"
#include "format/gguf/gguf.h"

/* From the lowest bit: 24 of token, 8 of signature, 27 of length, and 5 more of signature. */
#define SIGNATURE ((uint64_t)0xA8000000FF000000)
#define SIGNATURE_MASK ((uint64_t)0xF8000000FF000000)
enum { LENGTH_SHIFT = 32 };

bool commit_mark_is_of_gguf(struct commit_mark mark)
{
    return mark.header_length >= GGUF_FIRST_VERSION && mark.header_length <= GGUF_LAST_VERSION;
}

uint64_t commit_mark_length_of(const struct shard *shard)
{
    return shard->version ? shard->version : shard->data_start - COMMIT_MARK_SIZE;
}

uint64_t commit_mark_covered(struct commit_mark mark)
{
    if (!commit_mark_is_of_gguf(mark))
        return mark.header_length;
    return mark.header_length << 32 | load_little_endian(GGUF_MAGIC, 4);
}

uint64_t commit_mark_encode(struct commit_mark mark)
{
    uint64_t fields = mark.header_length << LENGTH_SHIFT | mark.token;
    assert(mark.token <= COMMIT_TOKEN_MASK && !(fields & SIGNATURE_MASK));
    return fields | SIGNATURE;
}

bool commit_mark_decode(uint64_t prefix, struct commit_mark *mark)
{
    mark->token = prefix & COMMIT_TOKEN_MASK;
    mark->header_length = (prefix & ~SIGNATURE_MASK) >> LENGTH_SHIFT;
    return (prefix & SIGNATURE_MASK) == SIGNATURE;
}

static bool refuse(const struct shard *shard)
{
    return FAIL(EUCLEAN,
                "a commit in place of %s was cut off, so it may hold a mix of old and new values; "
                "`stfs status` of the model, with the -o stage= that its mount had, finishes the "
                "commit; if the stage is gone, restore the file, or accept the mix with -o repair",
                shard->file.path);
}

bool commit_mark_judge(struct source *source, struct shard *shard)
{
    if (!source->salvaging)
        return refuse(shard);
    shard->needs_new_header = shard->cut_off = true;
    return source_add_fault(source, FAULT_REPAIRABLE, "%s: a commit in place was cut off",
                            shard->name);
}

bool commit_mark_check_consent(const struct source *source, bool repair)
{
    VEC_EACH (shard, &source->shards) {
        if (!shard->cut_off)
            continue;
        if (!repair)
            return refuse(shard);
        notice("warning: any tensor of %s that the interrupted commit was changing may hold a mix "
               "of old and new values; make those edits again",
               shard->name);
    }
    return true;
}
