/* The values of a .npy file, in whatever order of bytes and of dimensions it keeps them. */
#pragma once

#include "tensor/losses.h"
#include "view/npy_header.h"

/* Writes them in C order and as `dtype`, in constant memory. The input holds them all. */
MUST_CHECK bool npy_data_copy(const struct byte_reader *input, const struct npy_header *header,
                              const struct dtype *dtype, const struct byte_writer *output,
                              struct losses *losses);
