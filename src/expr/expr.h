/*
 * An expression for a run of bytes: a tensor of the source, a text, a cast of another expression,
 * staged writes over one, and so on.
 *
 * An expression is immutable and counted, so whoever has a reference needs no lock, and it gives
 * the same bytes however and whenever it is read. The one exception is an overlay that has not been
 * sealed yet; see overlay.h.
 */
#pragma once

#include "base/record.h"
#include "format/source.h"

/* Reading recurses, so expressions nest no deeper than this. */
enum { BYTES_MAX_DEPTH = 256 };

/* A stretch of an expression that lies in one place. */
struct span {
    uint64_t size;
    struct file file; /* NO_FILE if the bytes are computed; bytes_read() then gives them */
    uint64_t offset;
    const struct shard *shard; /* set if the file is a source's, which others could change */
};

struct bytes;
struct layer;

/* What the journal has stored of one expression. */
struct stored_bytes {
    struct source *source;
    struct bytes *const *inputs;
    size_t input_count;
    struct layer *layer;
    struct record *words; /* what the kind's `describe` appended */
};

/* Each kind is one file, and a row in journal/words.c. A range lies inside the expression. */
struct bytes_kind {
    const char *name; /* in the journal, so it never changes */
    bool (*read)(const struct bytes *bytes, void *data, size_t size, uint64_t offset);
    /* Optional. Says where the range of `span->size` bytes starts, and may shorten it. */
    bool (*locate)(const struct bytes *bytes, uint64_t offset, struct span *span);
    /* Optional. Appends the words that `restore` needs besides the inputs and the layer. */
    void (*describe)(const struct bytes *bytes, struct buf *record);
    struct bytes *(*restore)(const struct stored_bytes *stored);
    /* Optional. Frees what the kind has added to the struct. */
    void (*destroy)(struct bytes *bytes);
};

/* An estimate of what reading costs. Rearranging bytes that are rearranged multiplies it. */
struct effort {
    uint64_t reach; /* the size of the largest expression that it is made of */
    float passes;   /* how many bytes are worked through for each one that is read in order */
    bool is_turned; /* it has a transposition, so going backwards can start that afresh */
};

static inline bool effort_is_raised(struct effort effort)
{
    return effort.is_turned || effort.passes > 2;
}

/* Each kind's own struct starts with this. */
struct bytes {
    const struct bytes_kind *kind;
    atomic_uint references;
    unsigned depth;
    uint64_t serial;     /* no other expression of this process has it */
    uint64_t fixed_size; /* use bytes_size() */
    struct bytes **inputs;
    size_t input_count;
    struct effort effort; /* that of its dearest input, unless its kind raises it */

    struct layer *layer;   /* the staged file that it reads itself, or NULL */
    struct layer **layers; /* that one and those of all its inputs, each once */
    size_t layer_count;

    /* These two belong to the journal, and need the gate. */
    uint64_t number, journal_stamp;
};

struct bytes_recipe {
    const struct bytes_kind *kind;
    size_t struct_size; /* of the kind's own struct, whose other fields start as zeros */
    uint64_t size;
    struct bytes *const *inputs; /* each is sealed, and gets a reference */
    size_t input_count;
    struct layer *layer;
};

/* For the kinds. Fails with ELOOP past BYTES_MAX_DEPTH. */
MUST_CHECK struct bytes *bytes_new(struct bytes_recipe recipe);

/* These take NULL too. */
struct bytes *bytes_ref(struct bytes *bytes);
void bytes_unref(struct bytes *bytes);

static inline void bytes_unref_pointee(struct bytes **bytes)
{
    bytes_unref(*bytes);
}
#define AUTO_BYTES CLEANUP(bytes_unref_pointee)

/*
 * A reference that allows reading. Staged files stay open while they are held, and so stay readable
 * after the stage has let go of them. These take NULL too.
 */
struct bytes *bytes_hold(struct bytes *bytes);
void bytes_release(struct bytes *bytes);

/*
 * A reference that allows holding at any later time. It takes no descriptors until the stage lets
 * go of the files, so it suits a reader of a whole model. These take NULL too.
 */
void bytes_pin(struct bytes *bytes);
void bytes_unpin(struct bytes *bytes);

static inline void bytes_release_pointee(struct bytes **bytes)
{
    bytes_release(*bytes);
}
/* The hold itself is often all that is wanted of the variable. */
#define AUTO_HELD CLEANUP(bytes_release_pointee) __attribute__((unused))

/* Makes an overlay immutable, so that the next write to its file starts another. Never waits. */
void bytes_seal(struct bytes *bytes);
/* Waits for a write that was under way when it was sealed, so that its size is final too. */
void bytes_await_write(const struct bytes *bytes);

uint64_t bytes_size(const struct bytes *bytes);
/* A value that differs whenever the bytes may. */
uint64_t bytes_version(const struct bytes *bytes);
/* As layer_sync(), for each of its layers. Takes NULL too. */
MUST_CHECK bool bytes_sync(const struct bytes *bytes);
/* Whether a write to a staged file that it depends on was cut off or failed. Takes NULL too. */
bool bytes_are_suspect(const struct bytes *bytes);
/* A staged file that it depends on and that cannot be read, or NULL. Takes NULL too. */
const struct layer *bytes_find_lost(const struct bytes *bytes);
/* Whether reading all of it costs many times more than reading plain bytes of `usual_size`. */
bool bytes_are_too_dear(const struct bytes *bytes, uint64_t usual_size);

/* The expression is held, and the range lies inside it. Any number of threads may read at once. */
MUST_CHECK bool bytes_read(const struct bytes *bytes, void *data, size_t size, uint64_t offset);
/* The span at `offset`, at most `size` long. Its file is open for as long as the hold lasts. */
MUST_CHECK bool bytes_locate(const struct bytes *bytes, uint64_t offset, uint64_t size,
                             struct span *span);
struct byte_reader bytes_reader(struct bytes *bytes);
