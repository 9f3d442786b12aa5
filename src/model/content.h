/*
 * The bytes of one file: a base that is never written, under a sparse data file in the stage.
 *
 * A byte comes from the base if it lies below `base_limit` and its block is not in `staged`. Every
 * other byte comes from the data file, at the same offset. So a write copies at most two blocks,
 * and truncating only lowers the limit.
 *
 * Reading needs the workspace's lock shared; all else needs it exclusively.
 */
#pragma once

#include "format/source.h"
#include "store/blocks.h"
#include "store/stage.h"

#define STAGED_BLOCK (4 * KIB)

/* What a content starts from: a tensor, a text, another content converted, or nothing. */
struct base {
    struct source *source;
    const struct tensor *tensor;
    char *text;
    struct content *uncast;
    const struct dtype *from, *to;
};

struct block_run {
    uint64_t first, end;
};

struct content {
    atomic_uint references;
    struct base base;
    uint64_t size, base_limit;
    struct blocks staged;
    uint64_t version; /* counts changes, so that a snapshot can tell that it is out of date */
    int64_t mtime;

    struct stage *stage;
    uint64_t id;       /* names the data file and the journal's records; 0 until the first edit */
    char *data_path;   /* NULL until there is a data file */
    atomic_int fd;     /* of the data file: open from the first use until the last user leaves */
    atomic_uint users; /* see content_hold() */
    bool borrowed;     /* the data file is the user's own, and only read */
    bool dropped;      /* no longer in the stage: nothing is recorded, and no name keeps the data */

    bool covered; /* it is the base of a cast, and stays in the stage for as long as that does */

    /* For a file written into a view: the version last read as a tensor, and why that failed. */
    uint64_t imported_version;
    uint64_t basis; /* the version of the view that it was copied from or gave, or 0 */
    bool import_tried;
    bool is_copy_of_view; /* and has not been written to since, so there is nothing to import */
    char *import_failure;

    /* For a tensor that a view has set: what the import warned of, and the version that it made. */
    char *warning;
    uint64_t warned_version;

    unsigned writers;
    bool closing; /* its only writer has closed it, and the kernel's word of that is on its way */
    bool suspect; /* a write to it was cut off or failed */
    uint64_t rewritten_to; /* how far it has been overwritten from the start since then */
    bool synced;           /* the data file is on disk */

    /* What the journal has been told. */
    VEC(struct block_run) unrecorded;
    bool record_due, recorded_open, recorded_synced;
};

/* Takes over `base.text`, also when it fails. */
MUST_CHECK struct content *content_new(struct base base, uint64_t size);
struct content *content_ref(struct content *content);
void content_unref(struct content *content);

static inline bool content_is_edited(const struct content *content)
{
    return content && content->id;
}

static inline bool content_is_open(const struct content *content)
{
    return content->writers && !content->closing;
}

/* Whether a write to it, or to what it was cast from, was cut off or failed. */
bool content_is_suspect(const struct content *content);
/* For a file written into a view: whether it says nothing that the tensor has not had. */
bool content_is_spent(const struct content *content);

/* Brackets all reading and writing. While it is held, a content stays readable even if dropped. */
void content_hold(struct content *content);
void content_release(struct content *content);

/* A stretch of a content that lies in one place. */
struct span {
    uint64_t size;
    struct file file; /* NO_FILE if the bytes are computed; content_read() then gives them */
    uint64_t offset;
    const struct shard *shard; /* if the file is a source's, which others could change */
};

struct span span_of_tensor(const struct source *source, const struct tensor *tensor,
                           uint64_t offset, uint64_t size);
/* The span at `offset`, at most `size` long. The range lies inside the content. */
MUST_CHECK bool content_span(struct content *content, uint64_t offset, uint64_t size,
                             struct span *span);
MUST_CHECK bool content_read(struct content *content, void *data, size_t size, uint64_t offset);
/* Copies everything into a range that reads as zeros, as copy_range() does. */
MUST_CHECK bool content_copy(struct content *content, struct file to, uint64_t to_offset);

/* The data file, which is made if `create` is set and there is none. */
MUST_CHECK bool content_data_file(struct content *content, bool create, struct file *file);
