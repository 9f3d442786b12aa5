/* The safetensors reader. What it accepts must be written and read back the same. */
#include "format/safetensors/header.h"
#include "harness.h"

static void write_again(struct buf *file, const struct source *source)
{
    uint64_t offset = 0;
    AUTO_FREE struct header_entry *entries =
        mem_zeroed(source->model.tensors.count, sizeof *entries);
    struct header_contents contents = {entries, 0, &source->model.metadata};
    REQUIRE(entries);
    VEC_EACH (tensor, &source->model.tensors) {
        entries[contents.count++] =
            (struct header_entry){tensor->name, &tensor->spec, offset, tensor->size};
        offset += tensor->size;
    }
    uint64_t tight;
    REQUIRE(header_begin(file, &contents, &tight) && header_end(file, &contents, tight));
    buf_fill(file, '\0', (size_t)offset);
    REQUIRE(buf_ok(file));
}

static void check_round_trip(const void *data, size_t size)
{
    AUTO_SOURCE struct source *source = open_bytes(data, size);
    if (!source || source->index)
        return;
    AUTO_BUF struct buf file = {0};
    write_again(&file, source);
    AUTO_SOURCE struct source *again = open_bytes(file.data, file.length);
    REQUIRE(again);
    REQUIRE(!again->fault_counts[FAULT_REPAIRABLE] && !again->fault_counts[FAULT_DATA_MISSING]);
    REQUIRE(metadata_equal(&again->model.metadata, &source->model.metadata));
    REQUIRE(again->model.tensors.count == source->model.tensors.count);
    VEC_EACH (tensor, &source->model.tensors) {
        const struct tensor *found = source_find(again, tensor->name);
        REQUIRE(found && found->size == tensor->size && spec_equal(&found->spec, &tensor->spec));
    }
}

/* Text gets a true length and some data, since few mutations would keep the length right. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { DATA_SIZE = 32 };
    if (!size || (data[0] != '{' && data[0] != 0xEF)) {
        check_round_trip(data, size);
        return 0;
    }
    AUTO_BUF struct buf file = {0};
    for (size_t i = 0; i < HEADER_PREFIX; i++)
        buf_char(&file, (char)((uint64_t)size >> (8 * i)));
    buf_add(&file, data, size);
    buf_fill(&file, '\0', DATA_SIZE);
    REQUIRE(buf_ok(&file));
    check_round_trip(file.data, file.length);
    return 0;
}
