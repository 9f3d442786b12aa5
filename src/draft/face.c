#include "draft/face.h"

#include "base/clock.h"
#include "base/hash.h"
#include "draft/guard.h"
#include "draft/names.h"
#include "expr/leaves.h"
#include "format/safetensors/entry.h"
#include "format/safetensors/header.h"
#include "format/source_tensor.h"

/* A cast of 100,000 tensors makes as many details, so each is a single block. */
struct packed_detail {
    struct detail detail;
    struct spec spec;
    struct dtype unknown_dtype;
    uint64_t shape[];
};

static size_t text_size(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static const char *pack_text(char **end, const char *text)
{
    if (!text)
        return NULL;
    const char *copy = memcpy(*end, text, text_size(text));
    *end += text_size(text);
    return copy;
}

static void pack_spec(struct packed_detail *packed, const struct spec *spec, char **end)
{
    packed->spec = *spec;
    packed->spec.shape = packed->shape;
    for (size_t i = 0; i < spec->rank; i++)
        packed->shape[i] = spec->shape[i];
    packed->spec.extra = pack_text(end, spec->extra);
    if (spec->dtype->id == DTYPE_UNKNOWN) {
        const char *name = pack_text(end, spec->dtype->name);
        packed->unknown_dtype = *spec->dtype;
        packed->unknown_dtype.name = packed->unknown_dtype.alias = name;
        packed->spec.dtype = &packed->unknown_dtype;
    }
    packed->detail.spec = &packed->spec;
}

struct detail *detail_new(const struct detail *fields)
{
    static atomic_uint_least64_t last_serial;
    const struct spec *spec = fields->spec;
    size_t fixed = sizeof(struct packed_detail) + (spec ? spec->rank * sizeof(uint64_t) : 0);
    size_t texts = text_size(fields->true_name) + text_size(fields->target) +
                   text_size(fields->key) + text_size(fields->entry) + text_size(fields->note);
    if (spec)
        texts += text_size(spec->extra) + text_size(spec->dtype->name);
    struct packed_detail *packed = mem_alloc(fixed + texts);
    if (!packed)
        return NULL;
    char *end = (char *)packed + fixed;
    struct detail *detail = &packed->detail;
    *detail = (struct detail){
        .size = fields->size, .basis = fields->basis, .references = 1, .serial = ++last_serial};
    detail->true_name = pack_text(&end, fields->true_name);
    detail->target = pack_text(&end, fields->target);
    detail->key = pack_text(&end, fields->key);
    detail->entry = pack_text(&end, fields->entry);
    detail->note = pack_text(&end, fields->note);
    if (spec)
        pack_spec(packed, spec, &end);
    return detail;
}

void detail_unref(struct detail *detail)
{
    if (detail && atomic_fetch_sub(&detail->references, 1) == 1)
        free(detail);
}

struct face new_face(enum face_kind kind, mode_t mode, struct expr *bytes)
{
    return (struct face){bytes, NULL, clock_now(), NO_ORIGIN, mode & 07777, (uint8_t)kind};
}

struct detail face_detail(const struct face *face)
{
    const struct detail *from = face->detail;
    if (!from)
        return (struct detail){0};
    return (struct detail){from->spec, from->true_name, from->size, from->target,
                           from->key,  from->entry,     from->note, from->basis};
}

struct face face_copy(const struct face *face)
{
    expr_ref(face->bytes);
    if (face->detail)
        atomic_fetch_add(&face->detail->references, 1);
    return *face;
}

void face_release(struct face *face)
{
    expr_unref(face->bytes);
    detail_unref(face->detail);
    face->bytes = NULL;
    face->detail = NULL;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? str_eq(a, b) : a == b;
}

bool face_equal(const struct face *a, const struct face *b)
{
    if (a->kind != b->kind || a->nature != b->nature || a->origin != b->origin ||
        a->bytes != b->bytes)
        return false;
    struct detail left = face_detail(a), right = face_detail(b);
    if (left.spec && right.spec ? !spec_equal(left.spec, right.spec) : left.spec != right.spec)
        return false;
    return same_text(left.true_name, right.true_name) && same_text(left.target, right.target) &&
           same_text(left.key, right.key) && same_text(left.entry, right.entry) &&
           same_text(left.note, right.note) && left.basis == right.basis;
}

uint64_t face_version(const struct face *face)
{
    uint64_t parts[] = {face->kind, face->nature, face->origin,
                        face->bytes ? expr_version(face->bytes) : 0,
                        face->detail ? face->detail->serial : 0};
    return hash_bytes(parts, sizeof parts, 0);
}

void face_add_use(const struct face *face, enum staged_use use)
{
    for (size_t i = 0; face->bytes && i < face->bytes->staged_count; i++)
        staged_add_use(face->bytes->staged_files[i], use);
}

void face_remove_use(const struct face *face, enum staged_use use)
{
    for (size_t i = 0; face->bytes && i < face->bytes->staged_count; i++)
        staged_remove_use(face->bytes->staged_files[i], use);
}

const struct tensor *face_origin(const struct face *face, const struct source *source)
{
    if (face->origin == NO_ORIGIN)
        return NULL;
    assert(face->origin < source->model.tensors.count);
    return &source->model.tensors.items[face->origin];
}

const struct spec *face_spec(const struct face *face, const struct source *source)
{
    if (face->nature != NATURE_TENSOR && face->nature != NATURE_SPEC)
        return NULL;
    if (face->detail && face->detail->spec)
        return face->detail->spec;
    assert(face->origin != NO_ORIGIN);
    return &face_origin(face, source)->spec;
}

const char *face_true_name(const struct face *face, const struct source *source)
{
    if (face->detail && face->detail->spec)
        return face->detail->true_name;
    const struct tensor *origin = face_origin(face, source);
    return origin && name_needs_stand_in(origin->name) ? origin->name : NULL;
}

const struct metadata *face_metadata(const struct face *face, const struct source *source)
{
    static const struct metadata none;
    const char *prefix = face_detail(face).key;
    uint32_t component = component_of(source, prefix ? prefix : "");
    return component == NOT_FOUND ? &none : &component_at(source, component).source->model.metadata;
}

void buf_untouched_file(struct buf *text, const struct face *face, const struct source *source)
{
    if (face->nature == NATURE_METADATA)
        buf_metadata(text, face_metadata(face, source), true);
    else
        buf_entry_file(text, face_spec(face, source), face_true_name(face, source));
}

struct expr *face_expr(const struct face *face, struct source *source)
{
    assert(face->kind == FACE_FILE);
    if (face->bytes)
        return expr_ref(face->bytes);
    if (face->nature == NATURE_TENSOR)
        return expr_of_tensor(source, face_origin(face, source));
    AUTO_BUF struct buf text = {0};
    buf_untouched_file(&text, face, source);
    return expr_of_text(&text);
}

bool face_check_whole(const struct face *face)
{
    if (!expr_is_suspect(face->bytes))
        return true;
    const struct staged_file *lost = expr_find_lost(face->bytes);
    if (lost)
        return FAIL(
            EINVAL,
            "its staged bytes are lost, since %s is missing or has the wrong size; put that "
            "back while nothing is mounted, write this file again, or discard its edits",
            lost->path ? lost->path : "their record");
    return FAIL(EINVAL, "it may be half written: it was open for writing or not yet synced at a "
                        "crash, or a write to it failed; write it again, or `touch` it if it is "
                        "right as it is");
}

bool buf_read_expr(struct buf *text, struct expr *bytes)
{
    size_t size = (size_t)expr_size(bytes);
    AUTO_HELD struct expr *held = expr_hold(bytes);
    char *room = buf_extend(text, size);
    return buf_ok(text) && expr_read(held, room, size, 0);
}

bool face_read_text(const struct face *face, struct source *source, struct buf *text)
{
    assert(!thread_has_lock());
    AUTO_EXPR struct expr *bytes = face_check_whole(face) ? face_expr(face, source) : NULL;
    if (!bytes)
        return false;
    uint64_t size = expr_size(bytes);
    /* The limit is doubled, since indentation does not reach the header. */
    if (size > 2 * HEADER_LIMIT)
        return FAIL(EINVAL, "it has %" PRIu64 " bytes, and a header is limited to %" PRIu64, size,
                    HEADER_LIMIT);
    return buf_read_expr(text, bytes);
}
