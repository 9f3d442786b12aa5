#include "commit/fill.h"

#include "base/copy.h"
#include "base/report.h"
#include "expr/copy.h"
#include "expr/leaves.h"
#include "format/shard.h"

/* So few stored bytes between computed ones, such as a norm, are not worth stopping the pool. */
#define SHORT_GAP (256 * KIB)

/* Neighbouring stretches of one shard, gathered so that they are copied or cloned in one go. */
struct run {
    const struct shard *shard;
    uint64_t from, to, size;
};

static bool copy_run(struct run *run, struct file out)
{
    struct run done = *run;
    *run = (struct run){0};
    if (!done.shard || !done.size)
        return true;
    bool copied = copy_range(done.shard->file, done.from, out, done.to, done.size);
    return shard_check_intact(done.shard) && copied;
}

static bool extend_run(struct run *run, struct run next, struct file out)
{
    if (next.shard == run->shard && next.from == run->from + run->size &&
        next.to == run->to + run->size) {
        run->size += next.size;
        return true;
    }
    bool copied = copy_run(run, out);
    *run = next;
    return copied;
}

static bool copy_tensor(const struct plan *plan, const struct planned *tensor, struct run *run,
                        struct file out, uint64_t to)
{
    const struct tensor *from = tensor->unedited;
    if (from && tensor_lies_in_file(from)) {
        const struct shard *shard = &plan->source->shards.items[from->shard];
        return extend_run(run, (struct run){shard, from->offset, to, from->size}, out);
    }
    /* Some storage takes writes only in order. */
    if (!copy_run(run, out))
        return false;
    AUTO_EXPR struct expr *bytes = planned_expr(plan, tensor);
    return bytes && expr_copy(bytes, 0, tensor->size, out, to);
}

static bool check_computed(const struct planned *tensor, bool *is_computed)
{
    AUTO_HELD struct expr *held = expr_hold(tensor->bytes);
    struct span span;
    *is_computed = false;
    if (!tensor->size || (held && expr_as_file(held)))
        return true;
    if (!planned_span(tensor, 0, tensor->size, &span))
        return false;
    *is_computed = span.file.fd < 0 && span.size == tensor->size;
    return true;
}

/* Sets `last` to the last of the computed tensors that follow each other from `first` on, or NULL.
 */
static bool find_computed(const struct laid_file *file, const struct placed *first,
                          const struct placed **last)
{
    uint64_t end = first->offset;
    *last = NULL;
    for (const struct placed *at = first; at < file->tensors + file->count; at++) {
        bool is_computed;
        if (at->offset - end > SHORT_GAP || (at > first && !*last))
            break;
        if (!check_computed(at->tensor, &is_computed))
            return false;
        if (is_computed) {
            *last = at;
            end = at->offset + at->tensor->size;
        }
    }
    return true;
}

struct laid_bytes {
    const struct layout *layout;
    const struct laid_file *file;
};

static bool read_laid(void *context, void *data, size_t size, uint64_t offset)
{
    const struct laid_bytes *laid = context;
    return layout_read(laid->layout, laid->file, data, size, offset);
}

/* They are one stream, so that the threads stay busy however small each tensor is. */
static bool compute_tensors(struct laid_bytes laid, const struct placed *first,
                            const struct placed *last, struct file out)
{
    uint64_t start = laid.file->data_start + first->offset;
    uint64_t size = last->offset + last->tensor->size - first->offset;
    struct byte_reader reader = {read_laid, &laid, laid.file->size};
    return copy_computed(reader, start, size, out, start);
}

static bool pad_tensor(struct laid_bytes laid, const struct placed *placed, struct run *run,
                       struct file out)
{
    uint64_t end = laid.file->data_start + placed->offset + placed->tensor->size;
    uint64_t size = layout_padding(laid.file, placed);
    struct byte_reader reader = {read_laid, &laid, laid.file->size};
    return !size || (copy_run(run, out) && copy_computed(reader, end, size, out, end));
}

bool fill_file(const struct layout *layout, const struct laid_file *file, struct file out)
{
    struct run run = {file->shard, 0, 0, file->header.length ? 0 : file->data_start};
    if (!file_presize(out, file->size) ||
        !file_write(out, file->header.data, file->header.length, 0) ||
        !progress_add(file->header.length))
        return false;
    for (const struct placed *at = file->tensors, *last; at < file->tensors + file->count; at++) {
        if (!find_computed(file, at, &last))
            return false;
        if (last) {
            if (!copy_run(&run, out) ||
                !compute_tensors((struct laid_bytes){layout, file}, at, last, out))
                return false;
            at = last;
        } else if (at->tensor->size && !copy_tensor(layout->plan, at->tensor, &run, out,
                                                    file->data_start + at->offset)) {
            return false;
        }
        if (!pad_tensor((struct laid_bytes){layout, file}, at, &run, out))
            return false;
    }
    return copy_run(&run, out);
}
