/*
 * Most weights are stored as [outputs, inputs], but those of GPT-2's Conv1D layers the other way
 * round. Shapes tell which, except for a square. PEFT's fan_in_fan_out holds only for the last
 * layer that it wrapped, so a square goes by the layers beside it first.
 */
#include "arch/names.h"
#include "merge/placement.h"

enum { SEEN_USUAL = 1, SEEN_TRANSPOSED = 2 };

/* The length of a weight's name without its last two parts: the layer, and "weight". */
static size_t parent_length(const char *name)
{
    const char *last = strrchr(name, '.');
    const char *layer = last ? memrchr(name, '.', (size_t)(last - name)) : NULL;
    return layer ? (size_t)(layer - name) + 1 : 0;
}

static unsigned judge_by_outputs(const struct spec *weight, uint64_t outputs)
{
    if (!weight || weight->rank != 2 || weight->shape[0] == weight->shape[1])
        return 0;
    return weight->shape[0] == outputs   ? SEEN_USUAL
           : weight->shape[1] == outputs ? SEEN_TRANSPOSED
                                         : 0;
}

static bool note(struct orientations *found, const char *name, unsigned seen)
{
    if (!seen)
        return true;
    const char *parent = arena_copy(&found->arena, name, parent_length(name));
    return parent &&
           map_add(seen == SEEN_USUAL ? &found->usual : &found->transposed, parent, 0, NULL);
}

/* A bias has an element for each output. */
static bool note_bias(struct orientations *found, const struct plan *plan,
                      const struct planned *bias)
{
    if (!ends_with(bias->name, ".bias") || !bias->spec || bias->spec->rank != 1)
        return true;
    int stem = (int)(strlen(bias->name) - strlen("bias"));
    const char *name = arena_printf(&found->arena, "%.*sweight", stem, bias->name);
    if (!name)
        return false;
    const struct planned *weight = plan_find(plan, name);
    return !weight || note(found, name, judge_by_outputs(weight->spec, bias->spec->shape[0]));
}

bool orientations_survey(struct orientations *found, const struct adapter *adapter,
                         const struct plan *plan)
{
    *found = (struct orientations){0};
    VEC_EACH (tensor, &plan->tensors)
        if (!note_bias(found, plan, tensor))
            return false;
    VEC_EACH (patch, &adapter->patches) {
        if (patch->kind != PATCH_LOW_RANK || patch->layout != FACTORS_USUAL || patch->rows ||
            patch->is_oriented)
            continue;
        const struct planned *weight = &plan->tensors.items[patch->position];
        unsigned seen = judge_by_outputs(weight->spec, patch_outputs(patch));
        found->has_conv1d |= name_is(weight->name, IS_LIKE_CONV1D);
        found->has_usual |= seen == SEEN_USUAL;
        if (!note(found, weight->name, seen))
            return false;
    }
    return true;
}

static bool orient_square(const struct orientations *found, struct patch *patch, const char *name)
{
    AUTO_BUF struct buf parent = {0};
    buf_add(&parent, name, parent_length(name));
    if (!buf_ok(&parent))
        return false;
    unsigned beside = (map_get(&found->usual, parent.data) != NOT_FOUND ? SEEN_USUAL : 0) |
                      (map_get(&found->transposed, parent.data) != NOT_FOUND ? SEEN_TRANSPOSED : 0);
    bool is_clear = beside == SEEN_USUAL || beside == SEEN_TRANSPOSED;
    if (name_is(name, IS_LIKE_CONV1D)) {
        patch->transposed = is_clear ? beside == SEEN_TRANSPOSED : patch->said_transposed;
        return true;
    }
    /* Layers that are named like GPT-2's explain the flag, so it says nothing of this one. */
    if (found->has_conv1d || beside == SEEN_USUAL)
        return true;
    patch->transposed = patch->said_transposed;
    bool is_contradicted = patch->transposed ? found->has_usual && !is_clear : beside != 0;
    if (!is_contradicted)
        return true;
    return FAIL(EINVAL,
                "\"%s\" is square, and the model has layers that are stored either way round, so "
                "stfs cannot tell how to add \"%s\"; leave it out with --except",
                name, patch->key);
}

/* A convolution's kernel goes with its inputs. */
static bool fits_as_usual(const struct patch *patch, const struct spec *weight)
{
    const struct spec *down = patch->form ? weight : &patch->parts[PART_DOWN]->spec;
    if (weight->rank < 2 || weight->shape[0] != patch_outputs(patch))
        return false;
    for (size_t i = 1;
         patch->layout == FACTORS_USUAL && down->rank == weight->rank && i < down->rank; i++)
        if (down->shape[i] != weight->shape[i])
            return false;
    return patch->layout != FACTORS_EMBEDDING &&
           spec_count(weight) / weight->shape[0] == patch_inputs(patch);
}

bool orient_patch(const struct orientations *found, struct patch *patch, const char *name,
                  const struct spec *weight)
{
    bool as_usual = fits_as_usual(patch, weight);
    bool transposed = weight->rank == 2 && weight->shape[0] == patch_inputs(patch) &&
                      weight->shape[1] == patch_outputs(patch);
    if (patch->is_oriented || patch->rows) {
        as_usual &= !patch->transposed;
        transposed &= patch->transposed;
    }
    if (!as_usual && !transposed && patch->form)
        return FAIL(
            EINVAL,
            "\"%s\" is %s, which \"%s\" and the other factors do not fit: they make [%" PRIu64
            ", %" PRIu64 "]",
            name, spec_label(weight).text, patch->key, patch->outputs, patch->inputs);
    if (!as_usual && !transposed)
        return FAIL(EINVAL, "\"%s\" is %s, which \"%s\" (%s) and its up factor (%s) do not fit",
                    name, spec_label(weight).text, patch->key,
                    spec_label(&patch->parts[PART_DOWN]->spec).text,
                    spec_label(&patch->parts[PART_UP]->spec).text);
    patch->transposed = !as_usual;
    return !as_usual || !transposed || patch->layout == FACTORS_MLX ||
           orient_square(found, patch, name);
}

void orientations_free(struct orientations *found)
{
    map_free(&found->usual);
    map_free(&found->transposed);
    arena_free(&found->arena);
}
