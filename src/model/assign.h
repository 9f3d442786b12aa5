/*
 * Edits that set a tensor's bytes, dtype and shape in one step, so that no crash can part NAME.bin
 * from NAME.json. As in edits.h otherwise. Each returns NAME.bin.
 */
#pragma once

#include "model/workspace.h"

/* Converts `data`, which holds `from`, whenever it is read. Its readers keep the old bytes. */
MUST_CHECK struct node *assign_cast(struct workspace *ws, struct node *data,
                                    const struct spec *from, const struct dtype *to);

/*
 * Moves the bytes of the closed file `work` into the file `name`, which need not exist. The nodes
 * stay the same, so the caller must tell the kernel that they have changed.
 */
MUST_CHECK struct node *assign_bytes(struct workspace *ws, struct node *work, struct node *folder,
                                     const char *name, const struct spec *spec);

/* Fails with EINVAL if replacing its NAME.json would lose its name, or change another tensor. */
MUST_CHECK bool assign_check_tensor(const struct workspace *ws, const struct node *data,
                                    const char *name);
