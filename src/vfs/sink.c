#include "vfs/sink.h"

bool sink_fill(struct read_sink *sink, const struct byte_reader *reader, uint64_t offset)
{
    if (!(sink->bytes = mem_alloc(sink->size)))
        return false;
    return reader->read(reader->context, sink->bytes, sink->size, offset);
}

void sink_free(struct read_sink *sink)
{
    if (sink->lender)
        pthread_mutex_unlock(sink->lender);
    else
        free(sink->bytes);
    sink->lender = NULL;
    sink->bytes = NULL;
}
