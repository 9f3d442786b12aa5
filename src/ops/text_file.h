/* The text of a file that an argument names as @FILE. */
#pragma once

#include "base/buf.h"

/* Appends it without a byte order mark and with Unix line ends. Refuses what is no UTF-8 text. */
MUST_CHECK bool buf_text_file(struct buf *out, const char *path);
