/* Copying between files in constant memory, by the cheapest way that the filesystem has. */
#pragma once

#include "base/io.h"

#define SMALLEST_CLONE_BLOCK (4 * KIB)

/*
 * Ranges can be cloned in `folder` only between offsets that agree modulo this power of two. It is
 * 0 unless the filesystem is of a kind that can share blocks.
 */
uint64_t folder_clone_block(const char *folder);

/*
 * Copies a range, and counts it as progress. Where `to` is long enough already, it must read as
 * zeros there, because holes are skipped. Otherwise every byte is written, in order.
 */
MUST_CHECK bool copy_range(struct file from, uint64_t from_offset, struct file to,
                           uint64_t to_offset, uint64_t size);

/*
 * Starts writing a range to disk, so that the final sync has little left to wait for, and keeps a
 * long file from pushing everything else out of the page cache.
 */
void start_writeback(struct file file, uint64_t offset, uint64_t size);

/* Makes a synced copy of a file, as `cp` does, or with `preserve` as `cp -a` does. */
MUST_CHECK bool copy_file(const char *from, const char *to, bool preserve);

/* Gives a file a second name: a hard link where the filesystem has them, else a copy. */
MUST_CHECK bool link_or_copy(const char *from, const char *to);
