#include "merge/unplaced.h"

#include "arch/module_names.h"
#include "arch/names.h"
#include "draft/globs.h"
#include "merge/survey.h"
#include "tensor/convert.h"

static bool is_unplaced(const struct patch *patch)
{
    return patch->position == NOT_FOUND && !patch->is_twin;
}

/* The common name with _ before each part, as kohya could spell it, and perhaps without numbers. */
static const char *outline(struct buf *out, const struct merging *merging, const char *name,
                           bool with_numbers)
{
    AUTO_BUF struct buf common = {0};
    buf_common_name(&common, name, merging->model_type);
    buf_truncate(out, 0);
    for (const char *part = buf_ok(&common) ? common.data : ""; *part;) {
        size_t length = strcspn(part, "._/");
        buf_char(out, '_');
        if (with_numbers || strspn(part, "0123456789") < length)
            buf_add(out, part, length);
        part += length + (part[length] != '\0');
    }
    return buf_ok(out) ? out->data : "";
}

/* The last tensor that is named like this, under any prefix, or NULL. */
static const char *find_alike(const struct merging *merging, const char *name, bool with_numbers)
{
    AUTO_BUF struct buf wanted = {0};
    AUTO_BUF struct buf text = {0};
    const char *end = outline(&wanted, merging, name, with_numbers), *found = NULL;
    for (size_t i = 0; i < merging->stored_count; i++) {
        const char *own = merging->plan.tensors.items[i].name;
        if (ends_with(outline(&text, merging, own, with_numbers), end) &&
            (!found || strverscmp(own, found) > 0))
            found = own;
    }
    return found;
}

static bool may_be_tied_head(const struct patch *patch, const struct merging *merging)
{
    return name_is(patch->name, HAS_TOKENS) && !merging->tie_config.says_untied;
}

/* A module in a layer belongs to that layer, and is nothing that a model could do without. */
static bool is_addition(const struct adapter *adapter, const struct merging *merging,
                        const struct patch *patch)
{
    return is_unplaced(patch) && patch->kind == PATCH_REPLACE && !patch->is_placed &&
           extras_save(&adapter->config.extras, patch->name) && !may_be_tied_head(patch, merging) &&
           !name_is(patch->name, IS_EMBEDDING) &&
           !(find_number(patch->name) && name_is(patch->name, IN_STACK));
}

/* The dtype of the weights that the adapter changes, or NULL if it has found none. */
static const struct dtype *dtype_of_model(const struct adapter *adapter, const struct plan *plan)
{
    VEC_EACH (patch, &adapter->patches) {
        const struct spec *spec =
            patch->position == NOT_FOUND ? NULL : plan->tensors.items[patch->position].spec;
        if (spec && convert_is_castable(spec->dtype))
            return spec->dtype;
    }
    return NULL;
}

static bool add_tensor(struct merging *merging, struct patch *patch, const struct dtype *dtype)
{
    struct plan *plan = &merging->plan;
    struct spec *spec = spec_copy(&patch->parts[PART_WHOLE]->spec, &plan->arena);
    const char *name = arena_strdup(&plan->arena, patch->name);
    if (!spec || !name || !draft_check_room(workspace_draft(merging->ws), name))
        return FAIL_AS(ERROR_REQUEST);
    if (convert_is_castable(spec->dtype) && dtype->bits >= 16)
        spec->dtype = dtype;
    patch->position = (uint32_t)plan->tensors.count;
    patch->is_new = true;
    return merging_add_tensor(merging, (struct planned){name, .spec = spec, .problem = NOT_FOUND});
}

/* The name up to its first number, or NULL. A failure leaves `*ok` false. */
static const char *stack_of(const char *name, struct arena *arena, bool *ok)
{
    const char *number = find_number(name);
    const char *stack = number ? arena_copy(arena, name, (size_t)(number - name)) : NULL;
    *ok &= stack || !number;
    return stack;
}

/* Spells each as TARGET would, if it has that stack, so that a GLOB for the stack takes it too. */
static bool name_as_in_target(struct adapter *adapter, const struct plan *plan)
{
    AUTO_MAP struct map stacks = {0};
    bool ok = true;
    VEC_EACH (patch, &adapter->patches) {
        const char *stack =
            patch->position == NOT_FOUND ? NULL : stack_of(patch->name, &adapter->arena, &ok);
        ok = ok && (!stack || map_add(&stacks, stack, patch->position, NULL));
    }
    VEC_EACH (patch, &adapter->patches) {
        const char *stack = is_unplaced(patch) && !patch->sought
                                ? stack_of(patch->name, &adapter->arena, &ok)
                                : NULL;
        uint32_t sibling = stack ? map_get(&stacks, stack) : NOT_FOUND;
        const char *own = sibling == NOT_FOUND
                              ? NULL
                              : stack_of(plan->tensors.items[sibling].name, &adapter->arena, &ok);
        if (ok && own)
            ok = (patch->sought =
                      arena_printf(&adapter->arena, "%s%s", own, patch->name + strlen(stack)));
    }
    return ok;
}

static bool list_names(const struct patch *patch, string_list *names)
{
    return VEC_PUSH(names, patch->key) && VEC_PUSH(names, patch->name) &&
           (!patch->sought || VEC_PUSH(names, patch->sought));
}

bool survey_with_adapter(struct adapter *adapter, struct merging *merging)
{
    const struct dtype *dtype = dtype_of_model(adapter, &merging->plan);
    AUTO_VEC string_list others = {0};
    if (!name_as_in_target(adapter, &merging->plan))
        return false;
    VEC_EACH (patch, &adapter->patches) {
        if (dtype && !source_is_pipeline(merging->plan.source) &&
            is_addition(adapter, merging, patch) && !add_tensor(merging, patch, dtype))
            return false;
        if (is_unplaced(patch) && !list_names(patch, &others))
            return false;
    }
    for (size_t i = merging->stored_count; i < merging->plan.tensors.count; i++)
        if (!VEC_PUSH(&others, merging->plan.tensors.items[i].name))
            return false;
    return merging_survey(merging, &others);
}

/* The tensor whose name has the most in common with this one at its two ends, or NULL. */
static const char *find_nearest(const struct merging *merging, const char *name)
{
    AUTO_BUF struct buf wanted = {0};
    AUTO_BUF struct buf text = {0};
    const char *a = outline(&wanted, merging, name, true), *nearest = NULL;
    size_t most = 0, a_length = strlen(a);
    for (size_t i = 0; i < merging->stored_count; i++) {
        const char *b = outline(&text, merging, merging->plan.tensors.items[i].name, true);
        size_t b_length = strlen(b), limit = (size_t)min_u64(a_length, b_length), head = 0,
               tail = 0;
        while (head < limit && a[head] == b[head])
            head++;
        while (head + tail < limit && a[a_length - tail - 1] == b[b_length - tail - 1])
            tail++;
        if (head + tail > most) {
            most = head + tail;
            nearest = merging->plan.tensors.items[i].name;
        }
    }
    return nearest;
}

static void add_cause(const struct merging *merging, const struct patch *patch, const char *name)
{
    const char *same = find_alike(merging, name, true);
    const char *sibling = same ? NULL : find_alike(merging, name, false);
    const char *nearest = same ? same : find_nearest(merging, name);
    if (sibling)
        error_append(
            "TARGET has that only under other numbers, as in \"%s\", so the adapter is for "
            "another model",
            sibling);
    else if (name_is(name, IS_HEAD) && may_be_tied_head(patch, merging))
        error_append("if that head is tied to the embedding, stfs cannot untie this model");
    else if (ends_with(patch->key, ".lora_B.bias"))
        error_append("the layer has no bias for lora_bias to go into");
    else if (nearest)
        error_append("the nearest name there is \"%s\", and if that is meant, rename the adapter's "
                     "tensors",
                     nearest);
}

static bool refuse(const struct adapter *adapter, const struct merging *merging,
                   const struct patch *patch, size_t count, size_t total)
{
    const char *name = patch->sought ? patch->sought : patch->name;
    error_set(
        EINVAL,
        "\"%s\" finds no place in TARGET (%zu of %zu layers do not): stfs looked for \"%s\"%s",
        patch->key, count, total, name, patch->sought ? "" : ", also under other prefixes");
    add_cause(merging, patch, name);
    const char *base = adapter->config.extras.base_name;
    if (base && *base)
        error_append("its config says that it was trained on %.200s", base);
    error_append("to merge the rest, leave such layers out with --except, by the adapter's names");
    return FAIL_AS(ERROR_REQUEST);
}

static bool matches_a_name(bool (*matches)(struct globs *, const char *), struct globs *globs,
                           const struct patch *patch)
{
    return matches(globs, patch->key) || matches(globs, patch->name) ||
           (patch->sought && matches(globs, patch->sought));
}

bool settle_unplaced(struct adapter *adapter, struct merging *merging)
{
    const struct choice *choice = merging->choice;
    AUTO_GLOBS struct globs globs = {0};
    if (!globs_init(&globs, choice->globs, choice->excepts, merging->plan.source))
        return false;
    struct patch example = {0};
    size_t kept = 0, missed = 0, total = adapter->patches.count;
    bool is_any_unexcepted = false;
    VEC_EACH (patch, &adapter->patches) {
        if (!is_unplaced(patch)) {
            adapter->patches.items[kept++] = *patch;
            continue;
        }
        bool is_excepted = matches_a_name(globs_except, &globs, patch);
        is_any_unexcepted |= !is_excepted;
        if (is_excepted || !matches_a_name(globs_want, &globs, patch))
            merging->result->left_out++;
        /* Factors tell more than a whole tensor, which may be a head that TARGET lacks. */
        else if (!missed++ || (example.kind != PATCH_LOW_RANK && patch->kind == PATCH_LOW_RANK))
            example = *patch;
    }
    adapter->patches.count = kept;
    /* Most schemes store a weight under another name, which is then the likelier cause. */
    if (is_any_unexcepted && !merging_check_dense(merging, false))
        return false;
    return !missed || refuse(adapter, merging, &example, missed, total);
}
