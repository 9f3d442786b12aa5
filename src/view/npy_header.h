/* The header of NumPy's .npy format: a magic string, a version, a length and a Python dict. */
#pragma once

#include "view/view.h"

struct npy_header {
    const struct dtype *dtype; /* may be complex128 */
    bool big_endian, fortran_order;
    uint64_t shape[NPY_MAX_RANK];
    size_t rank;
    uint64_t data_offset;
};

/* The dtype itself if NumPy has it, and otherwise F32. It is decodable. */
const struct dtype *npy_dtype_for(const struct dtype *dtype);

/* Appends the header that numpy.save would write. Fails with ENOTSUP if there is none. */
MUST_CHECK bool npy_header_write(const struct spec *spec, struct buf *out);

MUST_CHECK bool npy_header_read(const struct byte_reader *input, struct npy_header *header);
