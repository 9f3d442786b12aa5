#include "vfs/sink.h"

#include "expr/source_file.h"

bool sink_offer(struct read_sink *sink, const struct span *span)
{
    sink->taken = span->size == sink->size && span->file.fd >= 0 &&
                  sink->take_range(sink, span->file, span->offset, sink->size);
    return !sink->taken || span_check(span);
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
