/* The zip directory, zip64 included, and the checkpoint in it. */
#include "format/torch/checksums.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_SOURCE struct source *source = open_bytes(data, size);
    CLEANUP(checksums_free) struct checksums checksums = {0};
    if (!source)
        return 0;
    check_reads_agree(source);
    if (!source_is_writable(source) && !checksums_verify(&checksums, source))
        REQUIRE(last_error()->code == EINVAL);
    return 0;
}
