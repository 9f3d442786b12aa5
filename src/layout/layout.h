/* Where every byte of a planned model goes: its files, their headers, and their indexes. */
#pragma once

#include "plan/plan.h"

enum layout_form { FORM_OVER_SOURCE, FORM_ONE_FILE, FORM_FOLDER };

/* Spare room in a header, so that a later commit can change it in place. */
enum header_room {
    ROOM_NONE,
    ROOM_KEEP,    /* a header that fits keeps its length, and one that does not gets room */
    ROOM_MAKE,    /* every file that changes gets room */
    ROOM_FOR_ALL, /* and so does every other, since an output has to write them all */
};

/* What weights were called before they were saved, or shown, as one file. */
struct former_name {
    const char *name; /* NULL if they have their own */
    bool has_a_home;  /* it was their name in a model's folder */
};

struct layout_goal {
    enum layout_form form;
    const char *file_name; /* FORM_ONE_FILE */
    uint64_t shard_size;   /* FORM_FOLDER; 0 keeps the source's shards */
    uint64_t clone_block;  /* a header is padded so that such blocks can be shared; 0 for none */
    enum header_room room;
    struct former_name former;
};

struct placed {
    const struct planned *tensor;
    uint64_t offset; /* from the start of the data */

    /* Where it sorts: at `anchor`'s place, or for a new tensor just before or after it. */
    const struct tensor *anchor;
    int side;
};

struct laid_file {
    const char *name; /* from the model's folder, so perhaps in a subfolder */
    uint32_t component;
    bool is_indexed;
    const struct shard *shard; /* the source's file that it succeeds, if there is just one */
    struct placed *tensors;    /* by offset */
    size_t count;
    struct buf header; /* empty if the shard's own header still fits */
    uint64_t data_start, size;
    uint64_t alignment;    /* each tensor is padded with zeros to a multiple of this */
    bool changed;          /* it differs from the shard */
    bool has_same_tensors; /* as the shard, under the same names and in the same places */
};

struct laid_index {
    const char *name;
    uint32_t component;
    struct buf text;
    bool changed;
};

struct layout {
    const struct plan *plan;
    const struct container *container;
    enum header_room room;
    mode_t umask; /* beside that of the process which writes it */
    VEC(struct placed) placed;
    VEC(struct laid_file) files;    /* a shard that has lost all its tensors has `count` 0 */
    VEC(struct laid_index) indexes; /* one for each component that is sharded */
    string_list notices;
    const struct source *searched; /* the last component whose hashes were in doubt */
    bool has_changed;              /* in any of its tensors */
    struct arena arena;
};

/* The plan has no problems. Fails with EINVAL if it cannot be written. Free it either way. */
MUST_CHECK bool layout_build(struct layout *layout, const struct plan *plan,
                             struct layout_goal goal);
void layout_free(struct layout *layout);

static inline bool layout_keeps(const struct laid_file *file)
{
    return file->count || !file->is_indexed;
}

/* Whether a commit writes the file anew or removes it. */
static inline bool layout_replaces(const struct laid_file *file)
{
    return file->changed || !layout_keeps(file);
}

static inline bool layout_is_split(const struct layout *layout)
{
    return layout->container->is_gguf && layout->files.count > 1;
}

/* How many zeros follow a tensor. */
static inline uint64_t layout_padding(const struct laid_file *file, const struct placed *placed)
{
    return -placed->tensor->size % file->alignment;
}

/* The name of the file that will name the whole model. */
const char *layout_model_name(const struct layout *layout);

/* Appends an index, with `names[i]` for the name of file i. */
MUST_CHECK bool layout_write_index(const struct layout *layout, const struct laid_index *index,
                                   const char *const *names, struct buf *out);

/* A value that differs whenever its bytes may, and that an edit of another file leaves alone. */
uint64_t layout_version(const struct laid_file *file);

/* Reads inside a file as it will be. The bytes of its tensors are pinned. */
MUST_CHECK bool layout_read(const struct layout *layout, const struct laid_file *file, void *data,
                            size_t size, uint64_t offset);
/* Holds the staged bytes, if any, that such a read starts in. */
struct expr *layout_hold_at(const struct laid_file *file, uint64_t offset);
/* The span that it starts with, which lasts as long as that hold. */
MUST_CHECK bool layout_span(const struct laid_file *file, uint64_t offset, uint64_t size,
                            struct span *span);
