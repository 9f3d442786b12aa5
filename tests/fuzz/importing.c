#include "importing.h"

/* A tensor in memory, which knows the bytes that have been written. */
struct imported {
    struct spec spec;
    struct buf bytes, written;
    struct arena arena;
};

static void imported_free(struct imported *tensor)
{
    buf_free(&tensor->bytes);
    buf_free(&tensor->written);
    arena_free(&tensor->arena);
}

static bool read_memory(void *context, void *data, size_t size, uint64_t offset)
{
    const struct buf *bytes = context;
    REQUIRE(offset <= bytes->length && size <= bytes->length - offset);
    memcpy(data, bytes->data + offset, size);
    return true;
}

static bool write_memory(void *context, const void *data, size_t size, uint64_t offset)
{
    struct imported *tensor = context;
    size_t length = tensor->bytes.length, added = (size_t)max_u64(offset + size, length) - length;
    buf_fill(&tensor->bytes, 0, added);
    buf_fill(&tensor->written, 0, added);
    REQUIRE(buf_ok(&tensor->bytes) && buf_ok(&tensor->written));
    memcpy(tensor->bytes.data + offset, data, size);
    memset(tensor->written.data + offset, 1, size);
    return true;
}

static bool import(struct imported *tensor, const struct view_format *view,
                   const struct spec *existing, struct buf *file, bool is_part)
{
    AUTO_IMPORT struct import job = {{read_memory, file, file->length},
                                     {write_memory, tensor},
                                     existing ? *existing : (struct spec){0},
                                     is_part};
    if (!view->import(&job))
        return false;
    const struct spec *spec = spec_copy(&job.spec, &tensor->arena);
    REQUIRE(spec);
    tensor->spec = *spec;
    uint64_t size;
    REQUIRE(spec_size(&tensor->spec, &size) && size == tensor->bytes.length);
    REQUIRE(buf_ok(&tensor->bytes) && buf_ok(&tensor->written));
    REQUIRE(!memchr(tensor->written.data, 0, tensor->written.length));
    REQUIRE(!existing || spec_same_dtype(existing, &tensor->spec));
    return true;
}

static bool show(struct buf *file, const struct view_format *view, struct imported *tensor)
{
    struct tensor_reader reader = {&tensor->spec,
                                   {read_memory, &tensor->bytes, tensor->bytes.length}};
    uint64_t size;
    if (!view->size(&tensor->spec, &size))
        return false;
    size_t cut = (size_t)size / 3;
    buf_fill(file, 0, (size_t)size);
    REQUIRE(buf_ok(file) && (!cut || view->read(&reader, file->data, cut, 0)));
    REQUIRE(!size || view->read(&reader, file->data + cut, file->length - cut, cut));
    return true;
}

static void check_round_trip(const struct view_format *view, struct imported *tensor)
{
    AUTO_BUF struct buf shown = {0}, shown_again = {0};
    CLEANUP(imported_free) struct imported again = {0};
    if (!show(&shown, view, tensor))
        return;
    /* The views are compared and not the bytes, since text does not tell one NaN from another. */
    REQUIRE(import(&again, view, &tensor->spec, &shown, false));
    REQUIRE(spec_equal(&again.spec, &tensor->spec) && show(&shown_again, view, &again));
    REQUIRE(shown.length == shown_again.length);
    REQUIRE(memcmp(shown.data, shown_again.data, shown.length) == 0);
}

void check_import(const struct view_format *view, const struct spec *existing, const void *data,
                  size_t size)
{
    AUTO_BUF struct buf file = {0};
    CLEANUP(imported_free) struct imported whole = {0}, part = {0};
    buf_add(&file, data, size);
    REQUIRE(buf_ok(&file));
    *last_error() = (struct error){0};
    bool is_accepted = import(&whole, view, existing, &file, false);
    if (is_accepted)
        check_round_trip(view, &whole);
    else
        check_refusal();
    /* A part takes more care, so it accepts no more than a whole tensor. */
    if (existing && import(&part, view, existing, &file, true))
        REQUIRE(is_accepted && memcmp(part.bytes.data, whole.bytes.data, part.bytes.length) == 0);
}
