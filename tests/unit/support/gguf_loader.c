/* Loads as llama.cpp would, but only what the scenarios have: strings, counts and I8 vectors. */
#include "support/harness.h"
#include "support/loader.h"
#include "support/models.h"

enum { U16 = 2, STRING = 8, I8_TENSOR = 24, ALIGNMENT = 32 };

struct cursor {
    struct buf file;
    size_t at;
    bool failed;
};

static const char *take(struct cursor *cursor, uint64_t size)
{
    cursor->failed |= size > cursor->file.length - cursor->at;
    cursor->at += cursor->failed ? 0 : size;
    return cursor->failed ? NULL : cursor->file.data + cursor->at - size;
}

static uint64_t take_number(struct cursor *cursor, size_t size)
{
    uint64_t number = 0;
    const char *bytes = take(cursor, size);
    if (bytes)
        memcpy(&number, bytes, size);
    return le64toh(number);
}

static const char *take_text(struct cursor *cursor, struct arena *arena)
{
    uint64_t length = take_number(cursor, 8);
    const char *bytes = take(cursor, length);
    const char *text = arena_copy(arena, bytes ? bytes : "", bytes ? length : 0);
    SUCCEEDS(text);
    return text;
}

/* What the files of a set say of it. */
struct set {
    uint64_t position, files, tensors, found;
};

static void load_keys(struct cursor *cursor, uint64_t count, struct set *said, struct buf *text)
{
    AUTO_ARENA struct arena arena = {0};
    while (count-- && !cursor->failed) {
        const char *key = take_text(cursor, &arena);
        uint64_t type = take_number(cursor, 4);
        if (type != STRING) {
            *(str_eq(key, "split.no")      ? &said->position
              : str_eq(key, "split.count") ? &said->files
                                           : &said->tensors) =
                take_number(cursor, type == U16 ? 2 : 4);
            continue;
        }
        const char *value = take_text(cursor, &arena);
        if (str_eq(key, "stfs.padding"))
            continue;
        buf_printf(text, "%s\n  \"%s\": \"", text->length ? "," : "{", key);
        for (; *value; value++)
            buf_add(text, *value == '\n' ? "\\n" : value, 1 + (*value == '\n'));
        buf_char(text, '"');
    }
    buf_str(text, "\n}\n");
}

static bool load_tensors(struct cursor *cursor, uint64_t count, struct snapshot *model)
{
    AUTO_ARENA struct arena arena = {0};
    struct cursor data = *cursor;
    for (uint64_t i = 0; i < count && !data.failed; i++)
        take(&data, take_number(&data, 8) + 4 + 8 + 4 + 8);
    take(&data, -data.at % ALIGNMENT);
    for (size_t start = data.at; count-- && !data.failed;) {
        const char *name = take_text(cursor, &arena);
        uint64_t rank = take_number(cursor, 4), size = take_number(cursor, 8);
        uint64_t dtype = take_number(cursor, 4), offset = take_number(cursor, 8);
        if (rank != 1 || dtype != I8_TENSOR || start + offset != data.at || !take(&data, size))
            return false;
        buf_add(&snapshot_add(model, "%s.bin", name)->bytes, data.file.data + data.at - size, size);
        buf_printf(&snapshot_add(model, "%s.json", name)->bytes,
                   "{\"dtype\": \"I8\", \"shape\": [%" PRIu64 "]}\n", size);
        take(&data, -size % ALIGNMENT);
    }
    return !data.failed && data.at == data.file.length;
}

static bool load_part(const char *path, struct set *said, struct snapshot *model)
{
    AUTO_BUF struct buf file = {0}, keys = {0};
    if (!read_file(path, &file))
        return false;
    struct cursor cursor = {file};
    const char *start = take(&cursor, 8);
    if (!start || memcmp(start, "GGUF\3\0\0", 8) != 0)
        return false;
    said->found = take_number(&cursor, 8);
    load_keys(&cursor, take_number(&cursor, 8), said, &keys);
    if (!said->position)
        buf_add(&snapshot_add(model, "__metadata__.json")->bytes, keys.data, keys.length);
    return load_tensors(&cursor, said->found, model);
}

bool load_gguf(const char *path, struct snapshot *model)
{
    struct set first = {0};
    if (!load_part(path, &first, model))
        return false;
    for (int number = 2; (uint64_t)number <= first.files; number++) {
        char part[PATH_MAX];
        struct set said = {0};
        SUCCEEDS(path_format(part, MODEL_PART, number));
        if (!load_part(part, &said, model) || said.position + 1 != (uint64_t)number ||
            said.tensors != first.tensors)
            return false;
        first.found += said.found;
    }
    return !first.files || first.found == first.tensors;
}
