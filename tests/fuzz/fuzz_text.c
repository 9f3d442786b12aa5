/* A byte for the tensor's dtype, one for its rank, one for each axis, and then text for .as/txt. */
#include "importing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t shape[3], bytes;
    size_t rank = size > 1 ? data[1] % (COUNT_OF(shape) + 1) : 0, start = 2 + rank;
    if (size < start)
        return 0;
    /* Short axes make it likely that the count of values fits. */
    for (size_t i = 0; i < rank; i++)
        shape[i] = data[2 + i] % 8;
    struct spec existing = {&dtypes[data[0] % DTYPE_PLAIN_COUNT], shape, rank};
    if (spec_size(&existing, &bytes))
        check_import(&txt_view, &existing, data + start, size - start);
    return 0;
}
