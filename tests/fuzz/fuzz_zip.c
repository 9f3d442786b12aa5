/* The zip directory, zip64 included, and the checkpoint in it. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_SOURCE struct source *source = open_bytes(data, size);
    if (source)
        check_reads_agree(source);
    return 0;
}
