/*
 * An expression for a run of bytes: a tensor of the source, a text, a cast of another expression,
 * staged writes over one, and so on.
 *
 * An expression is immutable and counted, so whoever has a reference needs no lock, and it gives
 * the same bytes however and whenever it is read. The one exception is an overlay that has not been
 * sealed yet; see overlay.h.
 */
#pragma once

#include "base/cache.h"
#include "base/io.h"
#include "base/record.h"
#include "tensor/stream.h"

/* Reading recurses, so expressions nest no deeper than this. */
enum { EXPR_MAX_DEPTH = 256 };

struct expr;

/* A stretch of an expression that lies in one place. */
struct span {
    uint64_t size;
    struct file file;          /* NO_FILE if the bytes are computed; expr_read() then gives them */
    uint64_t offset;           /* in `origin`, and so in the file */
    const struct expr *origin; /* the deepest expression that has these bytes as they are */
};

struct source;
struct staged_file;

/* What the journal has stored of one expression. */
struct stored_expr {
    struct source *source;
    struct expr *const *inputs;
    size_t input_count;
    struct staged_file *staged;
    struct record *words; /* what the kind's `describe` appended */
};

/* Each kind is one file, and a row in journal/words.c. A range lies inside the expression. */
struct expr_kind {
    const char *name; /* in the journal, so it never changes */
    bool (*read)(const struct expr *expr, void *data, size_t size, uint64_t offset);
    /* Optional. Says where the range of `span->size` bytes starts, and may shorten it. */
    bool (*locate)(const struct expr *expr, uint64_t offset, struct span *span);
    /* Optional. Appends the words that `restore` needs besides the inputs and the staged file. */
    void (*describe)(const struct expr *expr, struct buf *record);
    struct expr *(*restore)(const struct stored_expr *stored);
    /* Optional. Frees what the kind has added to the struct. */
    void (*destroy)(struct expr *expr);
    /* Optional. Whether two expressions of this kind are sure to give the same bytes. */
    bool (*is_same)(const struct expr *a, const struct expr *b);
    /* Optional. For a `read` that is read_by_elements(), or calls it. */
    bool (*read_elements)(const struct expr *expr, char *data, uint64_t first, size_t count);
    /* Optional. What it puts into the cache. Their context is the expression. */
    const struct block_kind *blocks;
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
struct expr {
    const struct expr_kind *kind;
    atomic_uint references;
    unsigned depth;
    uint64_t serial;     /* no other expression of this process has it */
    uint64_t fixed_size; /* use expr_size() */
    size_t width;        /* of an element, if its kind reads elements; at most 8 */
    struct expr **inputs;
    size_t input_count;
    struct effort effort; /* that of its dearest input, unless its kind raises it */

    struct staged_file *staged;        /* the staged file that it reads itself, or NULL */
    struct staged_file **staged_files; /* that one and those of all its inputs, each once */
    size_t staged_count;

    struct block_owner *blocks; /* set if its kind has blocks */

    /* These two belong to the journal, and need the gate. */
    uint64_t number, journal_stamp;
};

struct expr_recipe {
    const struct expr_kind *kind;
    size_t struct_size; /* of the kind's own struct, whose other fields start as zeros */
    uint64_t size;
    struct expr *const *inputs; /* each is sealed, and gets a reference */
    size_t input_count;
    size_t width;
    struct staged_file *staged;
};

/* For the kinds. Fails with ELOOP past EXPR_MAX_DEPTH. */
MUST_CHECK struct expr *expr_new(struct expr_recipe recipe);

/* These take NULL too. */
struct expr *expr_ref(struct expr *expr);
void expr_unref(struct expr *expr);

static inline void expr_unref_pointee(struct expr **expr)
{
    expr_unref(*expr);
}
#define AUTO_EXPR CLEANUP(expr_unref_pointee)

/*
 * A reference that allows reading. Staged files stay open while they are held, and so stay readable
 * after the stage has let go of them. These take NULL too.
 */
struct expr *expr_hold(struct expr *expr);
void expr_release(struct expr *expr);

/*
 * A reference that allows holding at any later time. It takes no descriptors until the stage lets
 * go of the files, so it suits a reader of a whole model. These take NULL too.
 */
void expr_pin(struct expr *expr);
void expr_unpin(struct expr *expr);

static inline void expr_release_pointee(struct expr **expr)
{
    expr_release(*expr);
}
/* The hold itself is often all that is wanted of the variable. */
#define AUTO_HELD CLEANUP(expr_release_pointee) __attribute__((unused))

/* Makes an overlay immutable, so that the next write to its file starts another. Never waits. */
void expr_seal(struct expr *expr);
/* Waits for a write that was under way when it was sealed, so that its size is final too. */
void expr_await_write(const struct expr *expr);

uint64_t expr_size(const struct expr *expr);
bool expr_is_same(const struct expr *a, const struct expr *b);
/* A value that differs whenever the bytes may. */
uint64_t expr_version(const struct expr *expr);
/* As staged_sync(), for each of its staged files. Takes NULL too. */
MUST_CHECK bool expr_sync(const struct expr *expr);
/* Whether a write to a staged file that it depends on was cut off or failed. Takes NULL too. */
bool expr_is_suspect(const struct expr *expr);
/* A staged file that it depends on and that cannot be read, or NULL. Takes NULL too. */
const struct staged_file *expr_find_lost(const struct expr *expr);
/* Whether reading all of it costs many times more than reading plain bytes of `usual_size`. */
bool expr_is_too_dear(const struct expr *expr, uint64_t usual_size);

/* The expression is held, and the range lies inside it. Any number of threads may read at once. */
MUST_CHECK bool expr_read(const struct expr *expr, void *data, size_t size, uint64_t offset);
/* The span at `offset`, at most `size` long. Its file is open for as long as the hold lasts. */
MUST_CHECK bool expr_locate(const struct expr *expr, uint64_t offset, uint64_t size,
                            struct span *span);
struct byte_reader expr_reader(struct expr *expr);
