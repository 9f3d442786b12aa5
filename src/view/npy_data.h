/* The values of a .npy file, in whatever order of bytes and of dimensions it keeps them. */
#pragma once

#include "view/npy_header.h"

/* Writes them in C order and in the import's dtype. The input holds them all. */
MUST_CHECK bool npy_data_copy(struct import *import, const struct npy_header *header);
