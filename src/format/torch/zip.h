/* The directory of a zip archive: where in the file each entry's bytes lie. */
#pragma once

#include "base/io.h"
#include "base/map.h"

struct zip_entry {
    const char *name;
    uint64_t offset, size; /* inside the file */
    uint32_t crc;
    bool plain; /* neither compressed nor encrypted */
};

struct zip {
    VEC(struct zip_entry) entries;
    struct map by_name;
    struct arena arena;
    uint64_t stray_offset, stray_size; /* the first range that no record of the archive covers */
    bool is_joined; /* the last archive in the file is not the first; set even if listing fails */
};

/* Free it either way. */
MUST_CHECK bool zip_list(struct zip *zip, struct file file, uint64_t file_size);
const struct zip_entry *zip_find(const struct zip *zip, const char *name);
void zip_free(struct zip *zip);
