#include "vfs/sink.h"

#include "format/shard.h"

bool sink_offer(struct read_sink *sink, const struct span *span)
{
    sink->taken = span->size == sink->size && span->file.fd >= 0 &&
                  sink->take_range(sink, span->file, span->offset, sink->size);
    return !sink->taken || !span->shard || shard_check_intact(span->shard);
}

bool sink_fill(struct read_sink *sink, const struct byte_reader *reader, uint64_t offset)
{
    if (!(sink->bytes = mem_alloc(sink->size)))
        return false;
    return reader->read(reader->context, sink->bytes, sink->size, offset);
}

void sink_free(struct read_sink *sink)
{
    if (sink->lender)
        *sink->lender = false;
    else
        free(sink->bytes);
    sink->lender = NULL;
    sink->bytes = NULL;
}
