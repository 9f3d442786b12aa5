/* Writing the adapter in order, while the pool factorises the next layers. */
#include "arch/tokenizer.h"
#include "base/pool.h"
#include "base/report.h"
#include "commit/new_output.h"
#include "format/safetensors/header.h"
#include "format/tamper.h"
#include "lora/internal.h"
#include "lora/lapack.h"
#include "tensor/convert.h"

#define F32 (&dtypes[DTYPE_F32])

/* A tensor of the output. */
struct item {
    enum { ITEM_ALPHA, ITEM_DOWN, ITEM_UP, ITEM_CARRIED } kind;
    size_t position; /* among the layers, or among the carried tensors */
    const char *name;
    struct spec spec;
};

struct saving {
    struct lora *lora;
    VEC(struct item) items;
    struct buf config, header;
    struct access access;
    struct job job;
    struct factors *window;
    struct file file; /* NO_FILE in a dry run */
    uint64_t size;
};

static void saving_free(struct saving *saving)
{
    for (uint64_t i = 0; saving->window && i < saving->job.window; i++)
        factors_free(&saving->window[i]);
    free(saving->window);
    free(saving->items.items);
    buf_free(&saving->config);
    buf_free(&saving->header);
    file_close(&saving->file);
}

static bool add_factor(struct saving *saving, size_t position, bool is_up)
{
    struct lora *lora = saving->lora;
    const struct layer *layer = &lora->layers.items[position];
    const char *ending = lora->format == FORMAT_KOHYA
                             ? is_up ? "lora_up.weight" : "lora_down.weight"
                         : layer->is_embedding ? is_up ? "lora_embedding_B" : "lora_embedding_A"
                         : is_up               ? "lora_B.weight"
                                               : "lora_A.weight";
    size_t rank = layer->spec ? layer->spec->rank : 2;
    uint64_t *shape = arena_alloc(&lora->arena, rank * sizeof *shape);
    const char *name =
        arena_printf(&lora->arena, "%s%s.%s", lora->format == FORMAT_PEFT ? PEFT_PREFIX : "",
                     layer->module, ending);
    if (!shape || !name)
        return false;
    for (size_t i = 1; i < rank; i++)
        shape[i] = is_up ? 1 : layer->spec ? layer->spec->shape[i] : layer->inputs;
    shape[0] = layer->outputs;
    shape[is_up] = layer->rank;
    return VEC_PUSH(
        &saving->items,
        (struct item){is_up ? ITEM_UP : ITEM_DOWN, position, name, {lora->dtype, shape, rank}});
}

static const char *name_of_carried(struct lora *lora, const struct map *layers, const char *name)
{
    const char *dot = strrchr(name, '.');
    int stem = dot ? (int)(dot - name) : 0;
    if (lora->format == FORMAT_KOHYA)
        return arena_printf(&lora->arena, "%.*s.%s", stem, name,
                            ends_with(name, ".bias") ? "diff_b" : "diff");
    if (is_in_module(layers, name))
        return arena_printf(&lora->arena, PEFT_PREFIX "%.*s.base_layer%s", stem, name, dot);
    return arena_printf(&lora->arena, PEFT_PREFIX "%s", name);
}

/* Wide elements come first, which aligns them all. */
static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->spec.dtype->bits != b->spec.dtype->bits)
        return compare_u64(b->spec.dtype->bits, a->spec.dtype->bits);
    if ((a->kind == ITEM_CARRIED) != (b->kind == ITEM_CARRIED))
        return a->kind == ITEM_CARRIED ? 1 : -1;
    return a->position != b->position ? compare_u64(a->position, b->position)
                                      : compare_u64(a->kind, b->kind);
}

static bool list_items(struct saving *saving)
{
    struct lora *lora = saving->lora;
    AUTO_MAP struct map layers = {0};
    if (!map_layers(lora, &layers))
        return false;
    for (size_t i = 0; i < lora->layers.count; i++) {
        struct item alpha = {ITEM_ALPHA,
                             i,
                             arena_printf(&lora->arena, "%s.alpha", lora->layers.items[i].module),
                             {F32}};
        if (!alpha.name || (lora->format == FORMAT_KOHYA && !VEC_PUSH(&saving->items, alpha)) ||
            !add_factor(saving, i, false) || !add_factor(saving, i, true))
            return false;
    }
    for (size_t i = 0; i < lora->carried.count; i++) {
        const struct whole_tensor *carried = &lora->carried.items[i];
        struct item item = {ITEM_CARRIED, i, name_of_carried(lora, &layers, carried->name),
                            carried->value.spec};
        if (!item.name || !VEC_PUSH(&saving->items, item))
            return false;
    }
    VEC_SORT(&saving->items, compare_items);
    return true;
}

static bool make_header(struct saving *saving)
{
    const struct lora *lora = saving->lora;
    CLEANUP(metadata_free) struct metadata metadata = {0};
    AUTO_FREE struct header_entry *entries = mem_zeroed(saving->items.count, sizeof *entries);
    bool embeds_config = lora->format == FORMAT_PEFT && container_of_name(lora->output);
    if (!entries || !metadata_set(&metadata, "format", "pt") || !keep_metadata(lora, &metadata) ||
        (embeds_config && !metadata_set(&metadata, ADAPTER_CONFIG_KEY, saving->config.data)))
        return false;
    uint64_t offset = 0;
    for (size_t i = 0; i < saving->items.count; i++) {
        entries[i] = (struct header_entry){saving->items.items[i].name,
                                           &saving->items.items[i].spec, offset};
        if (!spec_size(entries[i].spec, &entries[i].size) ||
            !add_to_total(&offset, entries[i].size))
            return false;
    }
    struct header_contents contents = {entries, saving->items.count, &metadata};
    uint64_t start, unit = safetensors_container.alignment;
    return header_begin(&saving->header, &contents, &start) &&
           header_end(&saving->header, &contents, div_round_up(start, unit) * unit);
}

static uint64_t work_of(const struct layer *layer)
{
    return (layer->is_dense ? layer->outputs * layer->inputs
                            : (layer->outputs + layer->inputs) * layer->joint_rank) *
           sizeof(float);
}

static bool factorise(void *context, uint64_t index)
{
    struct saving *saving = context;
    struct layer *layer = &saving->lora->layers.items[index];
    if (!layer_factorise(layer, &saving->window[index % saving->job.window]))
        return FAIL_IN("\"%s\"", layer->first_key);
    return progress_add(work_of(layer));
}

static bool append(void *context, const void *data, size_t size, uint64_t unused)
{
    struct saving *saving = context;
    saving->size += size;
    return saving->file.fd < 0 || file_write(saving->file, data, size, saving->size - size);
}

static bool append_floats(struct saving *saving, const struct item *item, const float *values)
{
    size_t count = spec_count(&item->spec), size = count * dtype_width(item->spec.dtype);
    AUTO_FREE char *data = mem_alloc(size);
    if (!data)
        return false;
    if (convert_floats(F32, values, item->spec.dtype, data, count))
        return REFUSE("\"%s\" has values that %s cannot hold; give --dtype F32", item->name,
                      item->spec.dtype->name);
    return append(saving, data, size, 0);
}

static bool append_item(struct saving *saving, const struct item *item)
{
    const struct lora *lora = saving->lora;
    if (item->kind == ITEM_CARRIED) {
        struct tensor_reader reader = tensor_reader(&lora->carried.items[item->position].value);
        return bytes_copy(&reader.bytes, &(struct byte_writer){append, saving});
    }
    if (item->kind == ITEM_ALPHA)
        return append_floats(saving, item,
                             &(float){(float)lora->layers.items[item->position].rank});
    struct factors *factors = &saving->window[item->position % saving->job.window];
    if (item->kind == ITEM_DOWN)
        return job_await(&saving->job, item->position + 1) &&
               append_floats(saving, item, factors->down);
    if (!append_floats(saving, item, factors->up))
        return false;
    factors_free(factors);
    job_move(&saving->job, item->position + 1);
    return true;
}

static bool append_all(struct saving *saving)
{
    const struct lora *lora = saving->lora;
    uint64_t work = 0;
    saving->job = (struct job){factorise, saving, lora->layers.count, pool_window()};
    if (!(saving->window = mem_zeroed(saving->job.window, sizeof *saving->window)))
        return false;
    VEC_EACH (layer, &lora->layers)
        work += work_of(layer);
    VEC_EACH (carried, &lora->carried)
        work += carried->value.size;
    progress_begin("factorising", work);
    job_begin(&saving->job, 0);
    bool ok = append(saving, saving->header.data, saving->header.length, 0);
    VEC_EACH (item, &saving->items)
        ok = ok && append_item(saving, item);
    job_end(&saving->job);
    progress_end();
    return ok;
}

static bool write_weights(struct saving *saving, const char *path)
{
    if (!access_create_file(saving->access, &saving->file, path) || !append_all(saving) ||
        !file_sync(saving->file))
        return false;
    AUTO_SOURCE struct source *written = source_open(path);
    return (written && written->model.tensors.count == saving->items.count &&
            !written->faults.count) ||
           FAIL(EIO, "the new adapter does not read back as it was written");
}

static bool write_text(const struct saving *saving, const char *folder, const char *name,
                       const struct buf *text)
{
    char path[PATH_MAX];
    AUTO_CLOSE struct file file = NO_FILE;
    return path_join(path, folder, name) && access_create_file(saving->access, &file, path) &&
           file_write(file, text->data, text->length, 0) && file_sync(file);
}

/* The change was trained on the tokens and the chat format of the tokenizer that lies beside it. */
static bool copy_tokenizer(const struct saving *saving, const char *folder)
{
    bool is_copied = false;
    VEC_EACH (input, &saving->lora->inputs) {
        const char *source = input->adapter.source->path;
        if (is_copied || input->weight <= 0 || !(input->is_model || is_peft_file(source)))
            continue;
        for (const struct token_file *file = token_files; file->name; file++) {
            char path[PATH_MAX];
            AUTO_BUF struct buf text = {0};
            if (!path_sibling(path, source, file->name) || !config_slurp(path, &text) ||
                (text.data && !write_text(saving, folder, file->name, &text)))
                return false;
            is_copied |= text.data != NULL;
        }
    }
    return true;
}

static bool write_output(struct saving *saving, struct swap *swap)
{
    char hidden[PATH_MAX], path[PATH_MAX];
    bool is_peft = saving->lora->format == FORMAT_PEFT;
    if (!VEC_PUSH(&swap->files, (struct swap_file){path_name(swap->anchor)}) || !swap_begin(swap) ||
        !swap_temporary(swap, 0, hidden))
        return false;
    if (container_of_name(swap->anchor))
        return write_weights(saving, hidden);
    if (!access_make_folder(saving->access, hidden) ||
        (is_peft && (!write_text(saving, hidden, ADAPTER_CONFIG_FILE, &saving->config) ||
                     !copy_tokenizer(saving, hidden))))
        return false;
    return path_join(path, hidden,
                     is_peft ? "adapter_model.safetensors" : "pytorch_lora_weights.safetensors") &&
           write_weights(saving, path) && io_sync_folder(hidden);
}

static bool narrow_access(struct access *access, const struct source *source)
{
    struct access own;
    if (!source_access(source, &own))
        return false;
    bool is_other_group =
        own.group != ANY_GROUP && access->group != ANY_GROUP && own.group != access->group;
    access->mode &= is_other_group ? mode_for_another_group(own.mode) : own.mode;
    access->group = access->group == ANY_GROUP ? own.group : access->group;
    return true;
}

static bool check_inputs_current(const struct lora *lora)
{
    VEC_EACH (input, &lora->inputs)
        if (!source_check_in_place(input->adapter.source))
            return FAIL_AS(ERROR_SOURCE);
    return !lora->base || source_check_in_place(lora->base) || FAIL_AS(ERROR_SOURCE);
}

bool lora_save(struct lora *lora, bool dry_run)
{
    CLEANUP(saving_free) struct saving saving = {lora, .access = ACCESS_FOR_ALL, .file = NO_FILE};
    CLEANUP(swap_free) struct swap swap = {.anchor = lora->output, .creates = true};
    bool needs_lapack = false;
    VEC_EACH (layer, &lora->layers)
        needs_lapack |= layer_is_decomposed(layer);
    if ((needs_lapack && !lapack_load()) || !list_items(&saving) ||
        (lora->format == FORMAT_PEFT && !peft_write_config(lora, &saving.config)) ||
        !make_header(&saving))
        return false;
    if (dry_run)
        return append_all(&saving);
    VEC_EACH (input, &lora->inputs)
        if (!narrow_access(&saving.access, input->adapter.source))
            return false;
    if (lora->base && !narrow_access(&saving.access, lora->base))
        return false;
    bool is_written = write_output(&saving, &swap) && check_inputs_current(lora);
    if (new_output_finish(&swap, is_written))
        return true;
    return FAIL_IN(swap.switched ? "%s is whole, but may not survive power loss"
                                 : "%s was not saved",
                   lora->output);
}
