/* What a file has besides its bytes. What the user or the filesystem cannot set is no failure. */
#pragma once

#include "base/io.h"

/* Gives `to` the owner, mode, ACLs and extended attributes of `from`, or says what it could not. */
MUST_CHECK bool copy_attributes(struct file from, struct file to);
MUST_CHECK bool copy_mtime(const struct stat *from, struct file to);

/* A value that changes with the extended attributes and ACLs. */
MUST_CHECK bool digest_xattrs(struct file file, uint64_t *digest);
