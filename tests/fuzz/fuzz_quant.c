/*
 * Quantised models, each a config, a NUL and a safetensors file. What is accepted must be readable
 * to its end, and give the same bytes in pieces and on both paths.
 */
#include "format/locate/weights_hint.h"
#include "format/quant_summary.h"
#include "format/safetensors/header.h"
#include "harness.h"
#include "quant/config.h"
#include "quant/module_lists.h"
#include "quant/range.h"
#include "tensor/convert.h"

static void check_tensor(const struct source *source, const struct tensor *tensor, size_t seed)
{
    size_t size = (size_t)tensor->size;
    AUTO_FREE char *whole = mem_alloc(size);
    AUTO_FREE char *pieces = mem_alloc(size);
    REQUIRE(whole && pieces && source_read(source, tensor, whole, size, 0));
    convert_use_vectors(false);
    for (size_t at = 0, part; at < size; at += part) {
        part = bytes_within(size, at, size / 5 + seed % 97 + 1);
        REQUIRE(source_read(source, tensor, pieces + at, part, at));
    }
    convert_use_vectors(true);
    REQUIRE(memcmp(whole, pieces, size) == 0);
    bool overflows;
    REQUIRE(range_is_passed(tensor->expr, &overflows));
}

static void check_lists(const void *config, size_t size)
{
    CLEANUP(module_lists_free) struct module_lists lists = {0};
    AUTO_BUF struct buf text = {0};
    struct weights_hint hint;
    buf_add(&text, config, size);
    REQUIRE(buf_ok(&text) && weights_hint_parse(&hint, &text) && hint.offset + hint.length <= size);
    REQUIRE(module_lists_add(&lists, &text, size % 2));
    module_lists_treat(&lists, "model.layers.0.mlp..gate.");
}

static void check_stripping(const void *config, size_t size)
{
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf once = {0};
    AUTO_BUF struct buf twice = {0};
    buf_add(&text, config, size);
    REQUIRE(buf_ok(&text));
    if (quant_config_strip(&once, &text))
        REQUIRE(once.length <= size && quant_config_strip(&twice, &once) &&
                str_eq(once.data, twice.data));
}

/* Few mutations of a shape would keep the offsets right, so these change only the specs. */
static void reshape(struct buf *file, const struct source *source, const uint8_t *choices)
{
    uint64_t offset = 0, size;
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_FREE struct header_entry *entries =
        mem_zeroed(source->model.tensors.count, sizeof *entries);
    struct header_contents contents = {entries, 0, &source->model.metadata};
    REQUIRE(entries);
    VEC_EACH (tensor, &source->model.tensors) {
        const uint8_t *choice = choices + (size_t)source_position(source, tensor) % 8 * 4;
        uint64_t shape[5] = {1, 1, 1, 1, 1};
        struct spec spec = {tensor->spec.dtype, shape, (size_t)min_u64(tensor->spec.rank, 4)};
        for (size_t i = 0; i < spec.rank; i++)
            shape[i] = tensor->spec.shape[i];
        if (choice[0] < 64)
            shape[choice[0] % 4] = choice[1];
        if (choice[2] < DTYPE_PLAIN_COUNT)
            spec.dtype = &dtypes[choice[2]];
        if (choice[3] < COUNT_OF(shape))
            spec.rank = choice[3];
        if (!spec_size(&spec, &size) || size > MIB / 16)
            continue;
        const struct spec *kept = spec_copy(&spec, &arena);
        REQUIRE(kept);
        entries[contents.count++] = (struct header_entry){tensor->name, kept, offset, size};
        offset += size;
    }
    uint64_t tight;
    REQUIRE(header_begin(file, &contents, &tight) && header_end(file, &contents, tight));
    buf_fill(file, '\0', (size_t)offset);
    REQUIRE(buf_ok(file));
}

static void check_model(const char *path, size_t seed)
{
    static const enum dtype_id dense[] = {DTYPE_BF16, DTYPE_F16, DTYPE_F32, DTYPE_F64};
    struct source_options options = {.dequantize = true, .dense_dtype = &dtypes[dense[seed % 4]]};
    *last_error() = (struct error){0};
    AUTO_SOURCE struct source *source = source_open_with(path, options);
    if (!source) {
        REQUIRE(last_error()->code && *last_error()->message);
        return;
    }
    VEC_EACH (tensor, &source->model.tensors) {
        REQUIRE(source_find(source, tensor->name) == tensor);
        if (tensor->recipe)
            check_tensor(source, tensor, seed);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { CHOICES = 32 };
    char path[PATH_MAX];
    const uint8_t *end = memchr(data, 0, size);
    if (!end || size < CHOICES)
        return 0;
    size_t config_size = (size_t)(end - data);
    check_stripping(data, config_size);
    check_lists(data, config_size);
    put_file(path, "config.json", data, config_size);
    put_file(path, "model.safetensors", end + 1, size - config_size - 1);
    check_model(path, size);

    struct quant_summary summary;
    AUTO_BUF struct buf file = {0};
    AUTO_SOURCE struct source *stored = source_open(path);
    if (!stored)
        return 0;
    REQUIRE(quant_summarise(&summary, stored));
    reshape(&file, stored, data + size - CHOICES);
    put_file(path, "reshaped.safetensors", file.data, file.length);
    check_model(path, size);
    return 0;
}
