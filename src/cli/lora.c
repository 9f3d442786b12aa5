#include "lora/lora.h"

#include <math.h>
#include <strings.h>

#include "base/json_writer.h"
#include "base/terminal.h"
#include "cli/option_table.h"
#include "cli/outputs.h"
#include "cli/reading.h"
#include "cli/serving.h"
#include "commit/new_output.h"
#include "draft/names.h"
#include "edit/lending.h"
#include "format/gguf/gguf.h"
#include "format/locate/hub.h"
#include "listing/table.h"
#include "merge/recipe.h"
#include "open/other_stages.h"

enum { INPUTS, BASE, WEIGHTS, RANK, FORMAT, FACTORS_ONLY, STORED_NAMES };

static bool read_format(enum lora_format *format, const char *text)
{
    for (enum lora_format known = FORMAT_PEFT; text && known < LORA_FORMATS; known++)
        if (strcasecmp(text, lora_format_names[known]) == 0)
            *format = known;
    return !text || *format ||
           FAIL(EINVAL, "\"%.40s\" is no format; choose peft, kohya or diffusers", text);
}

static bool read_dtype(const struct dtype **dtype, const char *text)
{
    if (!text)
        return true;
    *dtype = dtype_find_loosely(text);
    return (*dtype && has_word("BF16 F16 F32", (*dtype)->name)) ||
           FAIL(EINVAL, "\"%.40s\" is no dtype for factors; choose BF16, F16 or F32", text);
}

static bool read_arguments(struct lora *lora, struct invocation *invocation)
{
    const struct request *request = &invocation->request;
    const string_list *weights = &request->arguments[WEIGHTS];
    const char *rank = request_argument(request, RANK), *given = invocation->operands.items[0];
    size_t count = request->arguments[INPUTS].count;
    /* Those that say how to open an input have been handed to it. */
    VEC_EACH (option, &invocation->options)
        if (!str_eq(option->option->name, "threads"))
            return FAIL(EINVAL, "lora has no use for -o %s with these inputs",
                        option->option->name);
    if (weights->count && weights->count != count)
        return FAIL(EINVAL, "%zu --weight for %zu input%s; give one for each, in order, or none",
                    weights->count, count, plural(count));
    for (size_t i = 0; i < count; i++) {
        struct lora_input input = {.weight = 1};
        if ((weights->count && !recipe_read_number(weights->items[i], "--weight", &input.weight)) ||
            !VEC_PUSH(&lora->inputs, input))
            return false;
    }
    if (rank && (!parse_u64(rank, &lora->rank) || !lora->rank))
        return FAIL(EINVAL, "--rank needs a whole number such as 32, not \"%.40s\"", rank);
    if (ends_with(given, GGUF_SUFFIX))
        return FAIL(EINVAL, "lora writes no GGUF; write a folder, and `stfs convert` that to %s",
                    given);
    lora->has_weights = weights->count;
    lora->wants_only_factors = request_argument(request, FACTORS_ONLY);
    lora->wants_stored_names = request_argument(request, STORED_NAMES);
    lora->only = &request->globs;
    lora->except = &request->excepts;
    return read_format(&lora->format, request_argument(request, FORMAT)) &&
           read_dtype(&lora->dtype, invocation->dtype) && check_output_name(given);
}

static struct source *open_whole(const char *given, struct source_options options)
{
    options.verify = true;
    AUTO_SOURCE struct source *source = open_as_staged(given, options);
    if (!source || !lender_check_whole(source))
        return NULL;
    VEC_EACH (line, &source->notices)
        notice("%s", *line);
    other_stages_tell(source, NULL);
    return source_ref(source);
}

/* An adapter's folder may hold a model too, and then it stands for the adapter. */
static bool open_input(struct lora_input *input, const char *given, struct source_options options)
{
    char path[PATH_MAX], view[PATH_MAX];
    struct mount_entry mount;
    bool is_mount = find_mount_at(given, &mount);
    if (is_mount && !path_join(view, mount.point, VIEWS_FOLDER "/model"))
        return false;
    bool has_adapter =
        adapter_locate(path, is_mount ? view : given) && is_usual_adapter_name(path_name(path));
    struct source *source =
        has_adapter ? open_whole(path, (struct source_options){0}) : open_whole(given, options);
    if (!(input->adapter.source = source))
        return false;
    struct dialect dialect = dialect_of(source);
    input->is_model =
        !has_adapter && !dialect_is_adapter(&dialect) && dialect.parts < dialect.tensors;
    return true;
}

static bool open_all(struct lora *lora, const struct request *request)
{
    const char *base = request_argument(request, BASE);
    for (size_t i = 0; i < lora->inputs.count; i++)
        if (!open_input(&lora->inputs.items[i], request->arguments[INPUTS].items[i],
                        request->opening))
            return false;
    if (base && is_hub_name(base) && !strchr(base, '@'))
        lora->base_name = strchr(base, ':') + 1;
    return !base || (lora->base = open_whole(base, request->opening));
}

static void add_json(struct buf *out, const struct lora *lora, bool dry_run)
{
    json_begin_object(out, NULL);
    json_put_text(out, "saved", dry_run ? NULL : lora->output);
    json_put_text(out, "format", lora_format_names[lora->format]);
    json_put_text(out, "dtype", lora->dtype->name);
    json_begin_list(out, "layers");
    VEC_EACH (layer, &lora->layers) {
        json_begin_object(out, NULL);
        json_put_text(out, "name", layer->module);
        json_put_count(out, "rank", layer->rank);
        json_put_real(out, "kept", layer->kept);
        json_end_object(out);
    }
    json_end_list(out);
    json_begin_list(out, "carried");
    VEC_EACH (carried, &lora->carried)
        json_put_text(out, NULL, carried->name);
    json_end_list(out);
    json_put_texts(out, "left_out", &lora->left_out);
    json_put_bool(out, "dry_run", dry_run);
    json_end_line(out);
}

static void add_row(struct buf *rows, const char *start, const char *name)
{
    buf_str(rows, start);
    buf_printable(rows, name);
    buf_char(rows, '\n');
}

static void add_text(struct buf *out, const struct lora *lora)
{
    AUTO_BUF struct buf rows = {0};
    buf_str(&rows, "RANK\tKEPT\tNAME\n");
    VEC_EACH (layer, &lora->layers) {
        buf_printf(&rows, "%zu\t%.1f%%", layer->rank, 100 * layer->kept);
        add_row(&rows, "\t", layer->module);
    }
    VEC_EACH (carried, &lora->carried)
        add_row(&rows, "whole\t100.0%\t", carried->name);
    VEC_EACH (name, &lora->left_out)
        add_row(&rows, "left out\t0.0%\t", *name);
    buf_table(out, &rows, "rrl");
}

/* Like layers of one rank share a row, which has the least that any of them keeps. */
static bool add_folded_layers(struct buf *table, const struct lora *lora)
{
    AUTO_ROWS struct rows rows = {0};
    AUTO_BUF struct buf rank = {0};
    VEC_EACH (layer, &lora->layers) {
        buf_u64(&rank, layer->rank);
        rows_add_detailed(&rows, layer->module, &rank);
    }
    if (!rows_fold(&rows, true))
        return false;
    AUTO_FREE double *lost = mem_zeroed(rows.folds.count, sizeof *lost);
    for (size_t i = 0; lost && i < lora->layers.count; i++)
        lost[rows.fold_of[i]] = fmax(lost[rows.fold_of[i]], 1 - lora->layers.items[i].kept);
    for (size_t i = 0; lost && i < rows.folds.count; i++) {
        buf_printable(table, rows.folds.items[i].text.name);
        buf_printf(table, "\t%s\t%.1f%%\n", rows.folds.items[i].text.detail, 100 * (1 - lost[i]));
    }
    return lost;
}

static void add_folded_text(struct buf *out, const struct lora *lora, folding fold)
{
    AUTO_BUF struct buf table = {0};
    AUTO_ROWS struct rows whole = {0};
    buf_str(&table, "NAME\tRANK\tLEAST KEPT\n");
    table.failed |= !add_folded_layers(&table, lora);
    buf_fitted_table(out, &table, (struct table_fit){"lrr", terminal_width(stdout)});
    VEC_EACH (carried, &lora->carried)
        rows_add(&whole, (struct fold_entry){carried->name});
    buf_rows(out, (struct row_style){"whole", fold}, &whole);
    buf_name_rows(out, (struct row_style){"left out", fold}, &lora->left_out);
}

static bool take_output(struct lora *lora, struct invocation *invocation, struct locks *locks)
{
    char path[PATH_MAX];
    const char *given = resolve_output(invocation->operands.items[0], &invocation->arena);
    if (!given || !path_in_real_folder(path, given) ||
        !(lora->output = arena_strdup(&lora->arena, path)))
        return false;
    struct setup setup = {&invocation->model, "", .output = path, .output_state = OUTPUT_PENDING};
    return (invocation->request.dry_run || locks_take(locks, path)) &&
           new_output_check_free(setup, path);
}

static enum exit_status run(struct invocation *invocation)
{
    const struct request *request = &invocation->request;
    CLEANUP(locks_release) struct locks locks = {0};
    CLEANUP(lora_free) struct lora lora = {0};
    AUTO_BUF struct buf out = {0};
    if (!read_arguments(&lora, invocation))
        return exit_with(EXIT_USAGE);
    if (!open_all(&lora, request))
        return exit_with(EXIT_BAD_SOURCE);
    progress_catch_interrupts();
    if (!take_output(&lora, invocation, &locks) || !lora_plan(&lora) ||
        !lora_save(&lora, request->dry_run))
        return exit_with(EXIT_EDITS_KEPT);
    if (request->json)
        add_json(&out, &lora, request->dry_run);
    else if (request->fold)
        add_folded_text(&out, &lora, request->fold);
    else
        add_text(&out, &lora);
    return exit_printing(&out, EXIT_OK);
}

const struct command lora_command = {
    .name = "lora",
    .synopsis = "lora [-n] [--json] OUTPUT INPUT... [--weight X]... [--rank R] [OPTIONS]",
    .summary = "Write one adapter that adds up other adapters, or what fine-tunes have changed.",
    .help =
        "An OUTPUT that ends in .safetensors is one file; any other is a folder.\n"
        "  --weight X       one for each INPUT: what its change is multiplied by (default: 1)\n"
        "  --rank R         the best adapter of this rank (default: the exact sum)\n"
        "  --format NAME    peft, kohya or diffusers (default: as the first INPUT)\n"
        "  --base BASE      lets an INPUT be a model, whose change is its difference from BASE\n"
        "  --dtype DTYPE    of the factors: BF16, F16 or F32\n"
        "  --only GLOB      take only the changes of the matching tensors; it can be repeated\n"
        "  --except GLOB    leave those out; it can be repeated\n"
        "  --factors-only   leave out the changes that have no factors, such as a norm's\n"
        "  --stored-names   name a model's layers as its files do, and not as PEFT does\n"
        "  -n, --dry-run    only say how much of each layer's change would be kept\n"
        "  -o dequantize    open a quantised model as the dense one\n" FOLD_HELP "\nExamples:\n"
        "  stfs lora extracted fine-tune --base base --rank 32\n"
        "  stfs lora both.safetensors style.safetensors face.safetensors --weight 0.6 --weight 1\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_READ,
    .flags = "--dry-run --json --dtype --only --except --fold --no-fold",
    .parameters =
        {
            [INPUTS] = {"INPUT", PARAMETER_MODEL, .repeats = true},
            [BASE] = {"--base", PARAMETER_MODEL},
            [WEIGHTS] = {"--weight", .repeats = true},
            [RANK] = {"--rank"},
            [FORMAT] = {"--format"},
            [FACTORS_ONLY] = {"--factors-only", PARAMETER_SWITCH},
            [STORED_NAMES] = {"--stored-names", PARAMETER_SWITCH},
        },
    .run = run,
};
