#include "format/torch/strided.h"

#include <pthread.h>

#include "base/byte_order.h"
#include "format/shard.h"

/* A transpose costs a read per column however few rows are wanted, so many are gathered at once. */
#define WINDOW_SIZE (8 * MIB)
/* A smaller read is more likely a look at one place than the start of a scan. */
#define WORTH_A_WINDOW (16 * KIB)
enum { WINDOW_COUNT = 3 };

struct window {
    const struct tensor *tensor; /* NULL while it holds nothing */
    uint64_t start, served, last_use;
    char *data;
};

struct windows {
    pthread_mutex_t lock;
    uint64_t uses;
    struct window slots[WINDOW_COUNT];
};

static bool make_windows(struct source *source)
{
    if (source->windows)
        return true;
    if (!(source->windows = mem_zeroed(1, sizeof *source->windows)))
        return false;
    source->windows->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return true;
}

void windows_free(struct windows *windows)
{
    for (size_t i = 0; windows && i < WINDOW_COUNT; i++)
        free(windows->slots[i].data);
    free(windows);
}

/* PyTorch's element of F4 is a byte of two values. */
static size_t width_of(const struct tensor *tensor)
{
    return dtype_alignment(tensor->spec.dtype);
}

bool strided_describe(struct source *source, struct tensor *tensor, const struct axis *axes,
                      size_t rank, unsigned changes, const struct latin1 *text)
{
    struct axis merged[AXIS_LIMIT] = {{1, width_of(tensor)}};
    uint32_t kept = 0;
    for (const struct axis *axis = axes; axis < axes + rank; axis++) {
        uint64_t extent;
        if (axis->count == 1)
            continue;
        if (kept && mul_u64(axis->count, axis->stride, &extent) &&
            extent == merged[kept - 1].stride)
            merged[kept - 1] = (struct axis){merged[kept - 1].count * axis->count, axis->stride};
        else
            merged[kept++] = *axis;
    }
    if (!changes && !text && kept <= 1 && merged[0].stride == width_of(tensor))
        return true;
    struct strided head = {changes, kept ? kept : 1, text};
    struct strided *strided = arena_alloc(&source->arena, sizeof head + head.rank * sizeof *merged);
    if (!strided)
        return false;
    *strided = head;
    memcpy(strided->axes, merged, head.rank * sizeof *merged);
    tensor->strided = strided;
    return make_windows(source);
}

static void flip_signs(unsigned char *data, size_t size, size_t width)
{
    for (size_t at = width - 1; at < size; at += width)
        data[at] ^= 0x80;
}

static void negate_integers(unsigned char *data, size_t size, size_t width)
{
    for (unsigned char *number = data; number < data + size; number += width) {
        unsigned carry = 1;
        for (size_t i = 0; i < width; i++, carry >>= 8) {
            carry += number[i] ^ 0xFFU;
            number[i] = (unsigned char)carry;
        }
    }
}

static void apply_changes(const struct tensor *tensor, unsigned char *data, size_t size)
{
    enum dtype_kind kind = tensor->spec.dtype->kind;
    unsigned changes = tensor->strided->changes;
    size_t part_width = width_of(tensor) / (kind == KIND_COMPLEX ? 2 : 1);
    if (changes & STRIDED_SWAP)
        swap_bytes(data, size, part_width);
    if (changes & STRIDED_NEGATE)
        (kind == KIND_FLOAT || kind == KIND_COMPLEX ? flip_signs : negate_integers)(data, size,
                                                                                    part_width);
    if (changes & STRIDED_CONJUGATE)
        flip_signs(data, size, width_of(tensor));
}

static bool read_directly(struct file file, const struct tensor *tensor, char *data, size_t size,
                          uint64_t offset)
{
    size_t width = width_of(tensor);
    const struct strided *strided = tensor->strided;
    uint64_t start = strided->text ? 0 : tensor->offset;
    struct array array = {file, start, width, strided->axes, strided->rank, strided->text};
    for (size_t part; size; data += part, size -= part, offset += part) {
        /* A range can start or end inside an element. */
        unsigned char element[sizeof(uint64_t)];
        size_t skipped = offset % width, whole = skipped ? 0 : size / width;
        unsigned char *to = whole ? (unsigned char *)data : element;
        if (!gather(&array, to, offset / width, whole ? whole : 1))
            return false;
        apply_changes(tensor, to, whole ? whole * width : width);
        part = whole ? whole * width : bytes_within(width, skipped, size);
        if (!whole)
            memcpy(data, element + skipped, part);
    }
    return true;
}

/* Whether some axis runs through the file in smaller steps than a later one. */
static bool is_permuted(const struct strided *strided)
{
    uint64_t smallest = UINT64_MAX;
    for (const struct axis *axis = strided->axes; axis < strided->axes + strided->rank; axis++) {
        if (axis->stride > smallest)
            return true;
        smallest = axis->stride ? axis->stride : smallest;
    }
    return false;
}

/* The window that holds this part of the tensor, or else the one that was used longest ago. */
static struct window *choose_window(struct windows *windows, const struct tensor *tensor,
                                    uint64_t start)
{
    struct window *oldest = windows->slots;
    for (struct window *at = windows->slots; at < windows->slots + WINDOW_COUNT; at++) {
        if (at->tensor == tensor && at->start == start)
            return at;
        oldest = at->last_use < oldest->last_use ? at : oldest;
    }
    return oldest;
}

/* The range lies in one window. Needs the lock. */
static bool read_through_window(struct windows *windows, struct file file,
                                const struct tensor *tensor, char *data, size_t size,
                                uint64_t offset)
{
    uint64_t start = offset - offset % WINDOW_SIZE;
    size_t length = bytes_within(tensor->size, start, WINDOW_SIZE);
    struct window *window = choose_window(windows, tensor, start);
    if (window->tensor != tensor || window->start != start) {
        if (size < WORTH_A_WINDOW || size == length)
            return read_directly(file, tensor, data, size, offset);
        window->tensor = NULL;
        if (!(window->data || (window->data = mem_alloc(WINDOW_SIZE))) ||
            !read_directly(file, tensor, window->data, length, start))
            return false;
        window->tensor = tensor;
        window->start = start;
        window->served = 0;
    }
    /* One that has been read through is the next to go, so a single scan needs a single window. */
    window->served += size;
    window->last_use = window->served == length ? 0 : ++windows->uses;
    memcpy(data, window->data + (offset - start), size);
    return true;
}

static bool read_permuted(struct windows *windows, struct file file, const struct tensor *tensor,
                          char *data, size_t size, uint64_t offset)
{
    bool ok = true;
    pthread_mutex_lock(&windows->lock);
    for (size_t part; ok && size; data += part, size -= part, offset += part) {
        part = bytes_within(WINDOW_SIZE, offset % WINDOW_SIZE, size);
        ok = read_through_window(windows, file, tensor, data, part, offset);
    }
    pthread_mutex_unlock(&windows->lock);
    return ok;
}

bool strided_read(const struct source *source, const struct tensor *tensor, void *data, size_t size,
                  uint64_t offset)
{
    const struct shard *shard = &source->shards.items[tensor->shard];
    bool read = is_permuted(tensor->strided)
                    ? read_permuted(source->windows, shard->file, tensor, data, size, offset)
                    : read_directly(shard->file, tensor, data, size, offset);
    return shard_check_intact(shard) && read;
}
