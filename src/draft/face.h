/*
 * A face is all that one path of the directory holds, as a value: it can be copied into a change,
 * the history or a plan, and means the same there.
 */
#pragma once

#include "expr/expr.h"
#include "stage/staged_file.h"

/* The journal stores these two as numbers, so new ones go last. */
enum face_kind { FACE_NONE, FACE_FILE, FACE_FOLDER, FACE_LINK, FACE_KINDS };

/* What a file was made as. It keeps that under any name. */
enum face_nature {
    NATURE_PLAIN,
    NATURE_TENSOR,      /* a tensor's bytes, which know their dtype and shape */
    NATURE_SPEC,        /* a NAME.json */
    NATURE_METADATA,    /* the source's `__metadata__.json` */
    NATURE_SPENT_INPUT, /* written into a view, and says nothing that the tensor has not had */
    NATURES,
};

#define NO_ORIGIN NOT_FOUND
enum { FILE_MODE = 0644, FOLDER_MODE = 0755, LINK_MODE = 0777 };

/* The rarer parts of a face. It is immutable and counted, and any pointer in it may be NULL. */
struct detail {
    /* For a tensor or a NAME.json that is not as its origin is. */
    const struct spec *spec;
    const char *true_name; /* the name behind a stand-in */
    uint64_t size;         /* of the tensor, which an unknown dtype does not tell */

    /*
     * For a symlink: its text, and the entry of the metadata that it stands for. The
     * `__metadata__.json` of a component has the component's prefix as its `key`.
     */
    const char *target;
    const char *key, *entry;

    const char *note; /* a tensor's notes (see warning.h), or why input to a view was refused */
    uint64_t basis;   /* for such input: the version of the view that it began as or gave, or 0 */

    atomic_uint references;
    uint64_t serial;
};

struct face {
    struct expr *bytes; /* NULL while a file is as its nature makes it */
    struct detail *detail;
    int64_t mtime;
    /* The source's tensor that it is, describes, or as a tie was made for; or NO_ORIGIN. */
    uint32_t origin;
    uint16_t mode;
    uint8_t kind, nature;
};

#define NO_FACE ((struct face){.origin = NO_ORIGIN})

/* A plain one of the present time. It borrows the bytes, which only a file has. */
struct face new_face(enum face_kind kind, mode_t mode, struct expr *bytes);

/* A copy that depends on nothing else. */
MUST_CHECK struct detail *detail_new(const struct detail *fields);
/* Takes NULL too. */
void detail_unref(struct detail *detail);

static inline void detail_unref_pointee(struct detail **detail)
{
    detail_unref(*detail);
}
#define AUTO_DETAIL CLEANUP(detail_unref_pointee)

/* The fields of a face's detail, which are all empty if it has none. */
struct detail face_detail(const struct face *face);

/* A copy with references of its own, to be released. */
struct face face_copy(const struct face *face);
void face_release(struct face *face);
/* Whether two faces are sure to mean the same. Modes and times do not count. */
bool face_equal(const struct face *a, const struct face *b);
/* A value that differs whenever the bytes or their meaning may, over one source. */
uint64_t face_version(const struct face *face);

/* Counts the face among the users of its staged files, or no longer. These need the gate. */
void face_add_use(const struct face *face, enum staged_use use);
void face_remove_use(const struct face *face, enum staged_use use);

const struct tensor *face_origin(const struct face *face, const struct source *source);
/* The dtype and shape that a tensor or a NAME.json was made with. NULL for any other face. */
const struct spec *face_spec(const struct face *face, const struct source *source);
/* The name that it had behind a stand-in, or NULL. */
const char *face_true_name(const struct face *face, const struct source *source);

/* Whether it is a NAME.json that nobody has written to. */
static inline bool face_is_untouched_spec(const struct face *face)
{
    return face->nature == NATURE_SPEC && !face->bytes;
}

/* Input that a crash has cut off counts again, since its tensor may have only a part of it. */
static inline bool face_is_spent_input(const struct face *face)
{
    return face->nature == NATURE_SPENT_INPUT && !expr_is_suspect(face->bytes);
}

/* The metadata that a `__metadata__.json` of the source was made from. */
const struct metadata *face_metadata(const struct face *face, const struct source *source);
/* Appends a NAME.json or a `__metadata__.json` that nobody has written to. */
void buf_untouched_file(struct buf *text, const struct face *face, const struct source *source);

/* A new reference to a file's bytes. */
MUST_CHECK struct expr *face_expr(const struct face *face, struct source *source);
/* Appends all of the bytes, whose size the caller has limited. */
MUST_CHECK bool buf_read_expr(struct buf *text, struct expr *bytes);
/* Appends a whole file. Fails with EINVAL if it is too long for a header, or may be torn. */
MUST_CHECK bool face_read_text(const struct face *face, struct source *source, struct buf *text);
/* Fails with EINVAL if the writing of a file was cut off, or its bytes are lost. */
MUST_CHECK bool face_check_whole(const struct face *face);
