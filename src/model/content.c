#include "model/content.h"

#include <pthread.h>
#include <unistd.h>

#include "base/copy.h"
#include "base/report.h"
#include "format/tamper.h"
#include "tensor/convert.h"

#define SHORT_SPAN (32 * KIB)

struct content *content_new(struct base base, uint64_t size)
{
    struct content *content = mem_zeroed(1, sizeof *content);
    if (!content) {
        free(base.text);
        return NULL;
    }
    atomic_init(&content->references, 1);
    atomic_init(&content->fd, -1);
    content->base = base;
    content->size = content->base_limit = size;
    content->staged.count = div_round_up(size, STAGED_BLOCK);
    content->synced = true;
    if (base.source)
        source_ref(base.source);
    if (base.uncast)
        content_ref(base.uncast);
    return content;
}

struct content *content_ref(struct content *content)
{
    atomic_fetch_add(&content->references, 1);
    return content;
}

static void close_data_file(struct content *content)
{
    struct file file = {atomic_exchange(&content->fd, -1), NULL};
    file_close(&file);
}

void content_unref(struct content *content)
{
    if (!content || atomic_fetch_sub(&content->references, 1) > 1)
        return;
    close_data_file(content);
    source_unref(content->base.source);
    content_unref(content->base.uncast);
    free(content->base.text);
    free(content->import_failure);
    free(content->warning);
    free(content->data_path);
    free(content->unrecorded.items);
    blocks_free(&content->staged);
    free(content);
}

bool content_is_suspect(const struct content *content)
{
    return content &&
           (content->suspect || (content->base_limit && content_is_suspect(content->base.uncast)));
}

bool content_is_spent(const struct content *content)
{
    return content->is_copy_of_view ||
           (content->import_tried && content->imported_version == content->version &&
            !content->import_failure);
}

/* Keeps a last release, which closes the data file, apart from a first hold. */
static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;

void content_hold(struct content *content)
{
    pthread_mutex_lock(&users_lock);
    for (; content; content = content->base.uncast)
        content->users++;
    pthread_mutex_unlock(&users_lock);
}

void content_release(struct content *content)
{
    pthread_mutex_lock(&users_lock);
    struct file file = {--content->users ? -1 : atomic_exchange(&content->fd, -1), NULL};
    pthread_mutex_unlock(&users_lock);
    file_close(&file);
    if (content->base.uncast)
        content_release(content->base.uncast);
}

static bool create_data_file(struct content *content, struct file *file)
{
    char path[PATH_MAX];
    if (!stage_create(content->stage) || !stage_data_path(content->stage, content->id, path) ||
        !file_open(file, path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600))
        return false;
    content->stage->names_synced = false;
    if (!file_resize(*file, content->size) || (content->dropped && !io_remove(path)) ||
        !(content->data_path = mem_strdup(path))) {
        file_close(file);
        return false;
    }
    content->fd = file->fd;
    file->path = content->data_path;
    return true;
}

bool content_data_file(struct content *content, bool create, struct file *file)
{
    *file = (struct file){content->fd, content->data_path};
    if (file->fd >= 0)
        return true;
    if (!content->data_path)
        return !create || create_data_file(content, file);
    if (content->dropped)
        return FAIL(ESTALE, "the file has been replaced");
    if (!file_open(file, content->data_path, content->borrowed ? O_RDONLY : O_RDWR | O_NOFOLLOW, 0))
        return FAIL(EIO, "%s", last_error()->message);
    /* Several readers can get here at once. */
    int first = -1;
    if (!atomic_compare_exchange_strong(&content->fd, &first, file->fd)) {
        close(file->fd);
        file->fd = first;
    }
    return true;
}

/* Whether the byte at `offset` comes from the base; shortens `*size` to the bytes like it. */
static bool is_in_base(const struct content *content, uint64_t offset, uint64_t *size)
{
    if (offset >= content->base_limit)
        return false;
    uint64_t end = min_u64(offset + *size, content->base_limit), block = offset / STAGED_BLOCK;
    uint64_t run_end = blocks_run_end(&content->staged, block, div_round_up(end, STAGED_BLOCK));
    *size = min_u64(end, run_end * STAGED_BLOCK) - offset;
    return !blocks_has(&content->staged, block);
}

struct span span_of_tensor(const struct source *source, const struct tensor *tensor,
                           uint64_t offset, uint64_t size)
{
    const struct shard *shard = &source->shards.items[tensor->shard];
    return (struct span){size, tensor->strided ? NO_FILE : shard->file, tensor->offset + offset,
                         shard};
}

bool content_span(struct content *content, uint64_t offset, uint64_t size, struct span *span)
{
    const struct base *base = &content->base;
    *span = (struct span){size, NO_FILE, offset, NULL};
    if (!is_in_base(content, offset, &span->size))
        return content_data_file(content, false, &span->file);
    if (base->tensor)
        *span = span_of_tensor(base->source, base->tensor, offset, span->size);
    return true;
}

static bool read_cast(const struct base *base, char *data, size_t size, uint64_t offset)
{
    enum { CHUNK_ELEMENTS = 1 << 15 };
    size_t from_size = base->from->bits / 8, to_size = base->to->bits / 8;
    AUTO_FREE char *raw =
        mem_alloc((size_t)min_u64(size / to_size + 1, CHUNK_ELEMENTS) * from_size);
    if (!raw)
        return false;
    for (size_t part; size; data += part, size -= part, offset += part) {
        size_t skipped = offset % to_size;
        size_t count = skipped ? 0 : (size_t)min_u64(size / to_size, CHUNK_ELEMENTS);
        /* A range can start or end inside an element. */
        char element[sizeof(double)];
        if (!content_read(base->uncast, raw, (count ? count : 1) * from_size,
                          offset / to_size * from_size))
            return false;
        convert_floats(base->from, raw, base->to, count ? data : element, count ? count : 1);
        part = count ? count * to_size : (size_t)min_u64(size, to_size - skipped);
        if (!count)
            memcpy(data, element + skipped, part);
    }
    return true;
}

static bool read_base(const struct base *base, void *data, size_t size, uint64_t offset)
{
    if (base->uncast)
        return read_cast(base, data, size, offset);
    if (base->tensor)
        return source_read(base->source, base->tensor, data, size, offset);
    memcpy(data, base->text + offset, size);
    return true;
}

static bool read_staged(struct content *content, void *data, size_t size, uint64_t offset)
{
    struct file file;
    if (!content_data_file(content, false, &file))
        return false;
    if (file.fd >= 0)
        return file_read(file, data, size, offset);
    memset(data, 0, size);
    return true;
}

bool content_read(struct content *content, void *data, size_t size, uint64_t offset)
{
    for (uint64_t done = 0, part; done < size; done += part) {
        part = size - done;
        char *to = (char *)data + done;
        if (!(is_in_base(content, offset + done, &part)
                  ? read_base(&content->base, to, (size_t)part, offset + done)
                  : read_staged(content, to, (size_t)part, offset + done)))
            return false;
    }
    return true;
}

static bool copy_computed(struct content *content, uint64_t offset, uint64_t size, struct file to,
                          uint64_t to_offset)
{
    AUTO_FREE char *buffer = mem_alloc((size_t)min_u64(size, MIB));
    if (!buffer)
        return false;
    for (uint64_t done = 0, part; done < size; done += part) {
        part = min_u64(size - done, MIB);
        if (!content_read(content, buffer, (size_t)part, offset + done) ||
            !file_write(to, buffer, (size_t)part, to_offset + done) || !progress_add(part))
            return false;
        start_writeback(to, to_offset + done, part);
    }
    return true;
}

bool content_copy(struct content *content, struct file to, uint64_t to_offset)
{
    bool ok = true;
    struct span span = {0};
    content_hold(content);
    uint64_t previous = UINT64_MAX;
    for (uint64_t at = 0; ok && at < content->size; at += span.size) {
        ok = content_span(content, at, content->size - at, &span);
        /* Scattered edits leave many short spans, which are cheaper to gather and write as one. */
        bool scattered = span.size < SHORT_SPAN && previous < SHORT_SPAN;
        previous = span.size;
        if (scattered)
            span = (struct span){min_u64(content->size - at, MIB), NO_FILE};
        ok = ok &&
             (span.file.fd >= 0 ? copy_range(span.file, span.offset, to, to_offset + at, span.size)
                                : copy_computed(content, at, span.size, to, to_offset + at)) &&
             (!span.shard || shard_check_intact(span.shard));
    }
    content_release(content);
    return ok;
}
