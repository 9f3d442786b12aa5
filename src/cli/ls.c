#include "base/report.h"
#include "base/terminal.h"
#include "cli/reading.h"
#include "cli/target.h"
#include "draft/globs.h"
#include "draft/mirror.h"
#include "format/component.h"
#include "listing/inventory.h"
#include "open/damage.h"
#include "open/other_stages.h"

enum { GLOBS, STATS };

static bool choose_missing(struct inventory *inventory, struct component component,
                           struct globs *globs, struct arena *arena)
{
    VEC_EACH (tensor, &component.source->without_data) {
        const char *name = arena_printf(arena, "%s%s", component.prefix, tensor->name);
        struct listed_tensor listed = {name, &tensor->spec, tensor->size, .is_missing = true};
        if (!name || (globs_match(globs, name) && !VEC_PUSH(&inventory->tensors, listed)))
            return false;
    }
    return true;
}

/* A tie that is chosen is shown as such, and its tensor only if that is chosen too. */
static bool choose(struct inventory *inventory, const struct source *source,
                   const struct request *request, struct arena *arena)
{
    AUTO_GLOBS struct globs globs;
    if (!globs_init(&globs, &request->globs, &request->excepts, source) ||
        !VEC_RESERVE(&inventory->tensors, source->model.tensors.count))
        return false;
    VEC_EACH (tensor, &source->model.tensors) {
        struct listed_tensor listed = {tensor->name, &tensor->spec, tensor->size};
        if (globs_match(&globs, tensor->name) && !VEC_PUSH(&inventory->tensors, listed))
            return false;
    }
    for (size_t i = 0; i < component_count(source); i++)
        if (!choose_missing(inventory, component_at(source, i), &globs, arena))
            return false;
    VEC_EACH (pair, &source->model.metadata.pairs) {
        bool is_tie = tie_target(source, pair->key);
        if (is_tie && globs_match(&globs, pair->key) && !VEC_PUSH(&inventory->ties, *pair))
            return false;
    }
    return globs_check_used(&globs);
}

static bool measure_one(struct listed_tensor *listed, const struct model *model,
                        struct arena *arena)
{
    if (listed->is_missing || !measure_check_dtype(listed->spec->dtype))
        return progress_add(listed->size);
    struct tensor_reader reader = tensor_reader(model_find(model, listed->name));
    struct stats *stats = arena_alloc(arena, sizeof *stats);
    listed->stats = stats;
    return stats && measure_stats(&reader, stats);
}

static bool measure_all(struct inventory *inventory, struct arena *arena)
{
    struct tensor_sum total;
    size_t unmeasured = 0;
    if (!inventory_total(inventory, &total))
        return false;
    bool ok = true;
    progress_begin("measuring", total.bytes);
    VEC_EACH (listed, &inventory->tensors) {
        ok = ok && measure_one(listed, inventory->model, arena);
        unmeasured += !listed->stats && !listed->is_missing;
    }
    progress_end();
    if (ok && unmeasured)
        notice("the statistics leave out %zu tensor%s of a dtype that stfs cannot decode",
               unmeasured, plural(unmeasured));
    return ok;
}

static enum exit_status report_unlisted(const struct source *source)
{
    report_faults(source);
    if (!source->model.lost.count && !source->fault_counts[FAULT_DATA_MISSING])
        return EXIT_OK;
    size_t listed = 0;
    for (size_t i = 0; i < component_count(source); i++)
        listed += component_at(source, i).source->without_data.count;
    size_t unlisted = source->model.lost.count - listed;
    if (listed)
        notice("the list has %zu tensor%s whose data is missing, which `stfs check` names", listed,
               plural(listed));
    if (unlisted || !listed)
        notice("the list is incomplete, without %zu tensor%s that `stfs check` names", unlisted,
               plural(unlisted));
    return EXIT_FINDINGS;
}

static enum exit_status exit_unlisted(const char *given)
{
    struct error cause = *last_error();
    struct mount_entry mount;
    bool is_served = find_mount_at(given, &mount) && !mount_is_stale(&mount);
    *last_error() = cause;
    if (is_served)
        error_append("%s/.as/summary.txt lists the tensors meanwhile", mount.point);
    return exit_with(EXIT_BAD_SOURCE);
}

static enum exit_status run(struct invocation *invocation)
{
    if (!translate_choice_paths(invocation))
        return exit_with(EXIT_BAD_SOURCE);
    AUTO_SOURCE struct source *source =
        open_as_staged(invocation->operands.items[0], invocation->model.source);
    if (!source)
        return exit_unlisted(invocation->operands.items[0]);
    other_stages_tell(source, NULL);
    enum exit_status status = report_unlisted(source);
    bool with_stats = request_argument(&invocation->request, STATS);
    AUTO_INVENTORY struct inventory inventory = {
        &source->model, .depth = invocation->depth, .fold = !invocation->no_fold,
        .with_stats = with_stats, .width = terminal_width(stdout)};
    AUTO_BUF struct buf out = {0};
    if (!choose(&inventory, source, &invocation->request, &invocation->arena) ||
        !quant_summarise(&inventory.quantisation, source) ||
        (with_stats && !measure_all(&inventory, &invocation->arena)))
        return exit_with(EXIT_BAD_SOURCE);
    if (!(invocation->request.json ? inventory_write_json(&inventory, &out)
                                   : inventory_write_table(&inventory, &out)))
        return exit_with(EXIT_BAD_SOURCE);
    return exit_printing(&out, status);
}

const struct command ls_command = {
    .name = "ls",
    .synopsis = "ls [--json] [--depth N] [--stats] SOURCE [GLOB...] [--except GLOB]...",
    .summary = "List the tensors of a model, with their dtypes, shapes and sizes.",
    .help =
        "A mountpoint is listed with its staged edits. Runs of like names share a row.\n"
        "A GLOB is a pattern for tensor names, or a tensor's path in the mount.\n"
        "  --depth N       sum by the first N parts of the name\n"
        "  --stats         read the tensors, and add each row's range, deviation, and share\n"
        "                  of zeros and of NaN and Inf\n"
        "  --no-fold       give every tensor its own row; --fold is the default\n"
        "  --except GLOB   leave the matching tensors out; it can be repeated\n"
        "  -o variant=V    take a folder's weights of that variant, such as fp16\n"
        "  -o key=NAME     the top-level key of a checkpoint that holds the model; key= for all\n"
        "  -o untie        list a checkpoint's tied tensors in full\n"
        "  -o dequantize[=DTYPE]\n"
        "                  list a quantised model as the dense one\n"
        "\nExample:\n"
        "  stfs ls --stats model.safetensors '*.mlp.*'\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_READ,
    .flags = "--json --depth --except --fold --no-fold",
    .parameters = {[GLOBS] = {"GLOB", PARAMETER_GLOB, .repeats = true},
                   [STATS] = {"--stats", PARAMETER_SWITCH}},
    .run = run,
};
