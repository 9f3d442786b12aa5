/* The tensors that a report shows: those of the model, but with quantised weights decoded. */
#include "model/quantised.h"
#include "quant/dequantise.h"
#include "report/internal.h"

void subject_free(struct subject *subject)
{
    model_free(&subject->decoded);
    VEC_EACH (part, &subject->parts) {
        model_free(&part->dense);
        VEC_EACH (tensor, &part->model.tensors)
            expr_release(tensor->expr);
        model_free(&part->model);
    }
    free(subject->parts.items);
    free(subject->tensors.items);
    arena_free(&subject->arena);
}

/* What cannot be decoded is a finding of the report, and no failure. */
static bool note_refusal(struct subject *subject)
{
    if (last_error()->code != EINVAL && last_error()->code != ENOTSUP)
        return false;
    subject->refusal = arena_strdup(&subject->arena, last_error()->message);
    return subject->refusal;
}

static bool may_be_quantised(const struct subject *subject, const char *prefix)
{
    if (source_is_gguf(subject->input.source) || subject->input.source->is_dequantised)
        return false;
    VEC_EACH (tensor, &subject->input.model->tensors) {
        const struct dtype *dtype = tensor->spec.dtype;
        bool is_narrow = dtype->bits <= (dtype->kind == KIND_FLOAT ? 8 : 32);
        if (is_narrow && dtype->kind != KIND_BOOL && starts_with(tensor->name, prefix))
            return true;
    }
    return false;
}

/* Its tensors are held, since a survey reads a few small ones. */
static bool separate(struct shown_part *part, const struct model *whole, struct component own)
{
    part->model.path = own.source->model.path;
    VEC_EACH (tensor, &whole->tensors) {
        struct tensor copy = *tensor;
        if (!starts_with(copy.name, part->prefix))
            continue;
        copy.name += strlen(part->prefix);
        if (!model_add(&part->model, copy))
            return false;
        if (!expr_hold(copy.expr))
            return false;
    }
    return component_take_entries(&part->model.metadata, &whole->metadata, part->prefix);
}

/* `owned` has for each tensor of codes the bytes of all that go with it. */
static uint64_t stored_size(const struct group *group, const struct model *model,
                            const uint64_t *owned)
{
    uint64_t size = group->pieces ? 0 : owned[model_position(model, group->codes.tensor)];
    for (size_t i = 0; group->pieces && i < group->piece_count; i++)
        size += stored_size(&group->pieces[i], model, owned);
    return size;
}

static bool list_groups(struct subject *subject, const struct shown_part *part,
                        const struct survey *survey)
{
    struct arena *arena = &subject->arena;
    AUTO_FREE uint64_t *owned = mem_zeroed(part->model.tensors.count, sizeof *owned);
    if (!owned)
        return false;
    for (size_t i = 0; i < part->model.tensors.count; i++)
        owned[survey->owners[i]] += part->model.tensors.items[i].size;
    VEC_EACH (group, &survey->groups) {
        struct shown_tensor shown = {arena_printf(arena, "%s%s", part->prefix, group->name),
                                     spec_copy(&group->spec, arena),
                                     stored_size(group, &part->model, owned),
                                     arena_strdup(arena, group->scheme ? group->scheme : "")};
        if (!shown.name || !shown.spec || !shown.scheme || !VEC_PUSH(&subject->tensors, shown))
            return false;
    }
    return true;
}

static struct config_files files_of(const struct subject *subject, const struct shown_part *part)
{
    return (struct config_files){subject->input.read, subject->input.context, part->prefix};
}

static bool list_part(struct subject *subject, struct shown_part *part, struct component own)
{
    AUTO_SURVEYED struct surveyed surveyed = {0};
    const struct survey *survey = &surveyed.survey;
    const struct model *whole = subject->input.model;
    if (may_be_quantised(subject, part->prefix)) {
        if (!separate(part, whole, own))
            return false;
        /* A config that cannot be read does not make a model quantised. The outline tells of it. */
        if (surveyed_outline(&surveyed, &part->model, files_of(subject, part)))
            part->is_quantised = survey->groups.count;
        else if (survey->was_config_read ? !note_refusal(subject) : last_error()->code == ENOMEM)
            return false;
    }
    size_t position = 0;
    VEC_EACH (tensor, &whole->tensors) {
        struct shown_tensor shown = {tensor->name, &tensor->spec, tensor->size};
        if (!starts_with(tensor->name, part->prefix))
            continue;
        bool is_taken = part->is_quantised && survey->taken[position++];
        if (!is_taken && !VEC_PUSH(&subject->tensors, shown))
            return false;
    }
    return !part->is_quantised || list_groups(subject, part, survey);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct shown_tensor *)a)->name, ((const struct shown_tensor *)b)->name);
}

bool subject_list(struct subject *subject)
{
    const struct source *source = subject->input.source;
    if (!VEC_RESERVE(&subject->parts, component_count(source)))
        return false;
    for (size_t i = 0; i < component_count(source); i++) {
        struct shown_part *part = &subject->parts.items[subject->parts.count++];
        *part = (struct shown_part){component_at(source, i).prefix};
        if (!list_part(subject, part, component_at(source, i)))
            return false;
    }
    /* The page is then the same however the model was edited into this state. */
    VEC_SORT(&subject->tensors, compare_names);
    return true;
}

static const struct tensor *find_values(const struct subject *subject,
                                        const struct shown_tensor *shown)
{
    if (!shown->scheme)
        return model_find(subject->input.model, shown->name);
    const struct shown_part *part =
        &subject->parts.items[component_of(subject->input.source, shown->name)];
    return model_find(&part->dense, shown->name + strlen(part->prefix));
}

static bool decode_part(const struct subject *subject, struct shown_part *part)
{
    AUTO_SURVEYED struct surveyed surveyed = {0};
    model_free(&part->dense);
    part->dense = (struct model){0};
    return surveyed_read(&surveyed, &part->model, files_of(subject, part), NULL) &&
           dequantise_chosen(&part->dense, &part->model, &surveyed.survey, NULL);
}

bool subject_decode(struct subject *subject)
{
    struct model *decoded = &subject->decoded;
    /* This may be a second try, after a read that was interrupted. */
    model_free(decoded);
    *decoded = (struct model){0};
    VEC_EACH (part, &subject->parts) {
        if (part->is_quantised && !decode_part(subject, part) && !note_refusal(subject))
            return false;
    }
    VEC_EACH (shown, &subject->tensors) {
        const struct tensor *found = find_values(subject, shown);
        struct tensor tensor = found ? *found : (struct tensor){0};
        tensor.name = shown->name;
        if (!(found ? model_add(decoded, tensor) : VEC_PUSH(&decoded->lost, shown->name)))
            return false;
    }
    return strings_append(&decoded->lost, &subject->input.model->lost);
}
