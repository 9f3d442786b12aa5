#include "review/lineage.h"

#include "expr/cast.h"
#include "expr/overlay.h"
#include "format/source_tensor.h"
#include "quant/coded.h"
#include "quant/scaled.h"

struct tracing {
    const struct source *source;
    bool *is_used;
    /* Expressions share their inputs, so the paths through one can be far more than its parts. */
    VEC(struct lineage) known;
    struct map by_serial;
    struct arena arena;
};

static struct lineage of_tensor(struct tracing *tracing, const struct tensor *tensor)
{
    tracing->is_used[source_position(tracing->source, tensor)] = true;
    return (struct lineage){tensor};
}

static bool trace(struct tracing *tracing, struct expr *bytes, struct lineage *lineage)
{
    bytes = overlay_skip_unwritten(bytes);
    const struct tensor *tensor = expr_as_tensor(bytes, tracing->source);
    *lineage = tensor ? of_tensor(tracing, tensor)
                      : (struct lineage){.is_written = bytes->staged || !bytes->input_count};
    if (!bytes->input_count)
        return true;
    const char *key = arena_printf(&tracing->arena, "%" PRIx64, bytes->serial);
    if (!key)
        return false;
    uint32_t known = map_get(&tracing->by_serial, key);
    if (known != NOT_FOUND) {
        *lineage = tracing->known.items[known];
        return true;
    }
    for (size_t i = 0; i < bytes->input_count; i++) {
        struct lineage input;
        if (!trace(tracing, bytes->inputs[i], &input))
            return false;
        lineage->from = lineage->from ? lineage->from : input.from;
        lineage->is_cast |= input.is_cast || (input.from && bytes->kind == &cast_kind);
        lineage->is_rearranged |= input.is_rearranged;
        lineage->is_written |= input.is_written;
        lineage->is_recoded |= input.is_recoded;
    }
    lineage->is_rearranged |= bytes->kind != &cast_kind && bytes->kind != &overlay_kind;
    if (bytes->kind == &coded_kind || (bytes->kind == &scaled_kind && lineage->from))
        *lineage = (struct lineage){.is_written = true, .is_recoded = true};
    return map_add(&tracing->by_serial, key, tracing->known.count, NULL) &&
           VEC_PUSH(&tracing->known, *lineage);
}

bool lineages_trace(struct lineages *lineages, const struct plan *plan)
{
    lineages->of = mem_zeroed(plan->tensors.count, sizeof *lineages->of);
    lineages->is_used = mem_zeroed(plan->source->model.tensors.count, sizeof *lineages->is_used);
    struct tracing tracing = {plan->source, lineages->is_used};
    bool ok = lineages->of && lineages->is_used;
    for (size_t i = 0; ok && i < plan->tensors.count; i++) {
        const struct planned *tensor = &plan->tensors.items[i];
        if (tensor->bytes)
            ok = trace(&tracing, tensor->bytes, &lineages->of[i]);
        else
            lineages->of[i] = of_tensor(&tracing, tensor->unedited);
    }
    free(tracing.known.items);
    map_free(&tracing.by_serial);
    arena_free(&tracing.arena);
    return ok;
}

void lineages_free(struct lineages *lineages)
{
    free(lineages->of);
    free(lineages->is_used);
}
