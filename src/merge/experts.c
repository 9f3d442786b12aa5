#include "merge/experts.h"

#include "arch/module_names.h"
#include "arch/names.h"
#include "expr/strided.h"

/* Where TARGET has the matrices that a patch is for. */
struct home {
    const struct planned *tensor;
    uint64_t rows, columns; /* of one expert's, with its pieces joined */
    /* If each expert is stored by itself, its pieces' names, and the length of what comes before.
     */
    const char *const *pieces;
    size_t piece_count, stem;
};

struct splitting {
    struct adapter *adapter;
    const struct plan *plan;
    const char *model_type;
    struct expert_layout layout;
    unsigned seen; /* a bit for each turn that the shapes of some patch show */
    VEC(struct patch) result;
};

static const struct planned *find_printed(const struct plan *plan, struct buf *name)
{
    return buf_ok(name) ? plan_find(plan, name->data) : NULL;
}

/* Whether the stack and its sibling have a row for each output, as gate and up then show. */
static bool is_stored_by_outputs(const struct plan *plan, const struct planned *stack)
{
    const char *dot = strrchr(stack->name, '.');
    int stem = dot ? (int)(dot - stack->name) : 0;
    AUTO_BUF struct buf first = {0};
    AUTO_BUF struct buf second = {0};
    buf_printf(&first, "%.*s.gate_up_proj", stem, stack->name);
    buf_printf(&second, "%.*s.down_proj", stem, stack->name);
    const struct planned *in = find_printed(plan, &first), *out = find_printed(plan, &second);
    if (!in || !out || !in->spec || !out->spec || in->spec->rank != 3 || out->spec->rank != 3)
        return false;
    return in->spec->shape[1] == 2 * out->spec->shape[2] &&
           in->spec->shape[2] == out->spec->shape[1];
}

static bool find_pieces(struct home *home, const struct patch *patch)
{
    const char *name = home->tensor->name, *number = find_expert_number(name);
    const char *piece = number ? strchr(number, '.') : NULL;
    for (const struct expert_parameter *known = expert_parameters; piece && known->name; known++) {
        if (!str_eq(known->name, patch->parameter))
            continue;
        home->pieces = starts_with(piece + 1, known->numbered[0]) ? known->numbered : known->pieces;
        home->piece_count = known->count;
        home->stem = (size_t)(number - name);
        return true;
    }
    return false;
}

static const struct planned *find_piece(const struct plan *plan, const struct home *home,
                                        uint64_t expert, size_t piece, struct buf *name)
{
    buf_printf(name, "%.*s%" PRIu64 ".%s.weight", (int)home->stem, home->tensor->name, expert,
               home->pieces[piece]);
    return find_printed(plan, name);
}

static bool find_home(struct home *home, const struct plan *plan, const struct patch *patch)
{
    *home = (struct home){&plan->tensors.items[patch->position], .piece_count = 1};
    const struct spec *spec = home->tensor->spec;
    AUTO_BUF struct buf last = {0};
    AUTO_BUF struct buf beyond = {0};
    if (!plan_check_sound(plan, home->tensor))
        return false;
    bool is_stack = spec->rank == 3 && spec->shape[0] == patch->experts;
    bool are_apart = spec->rank == 2 && find_pieces(home, patch) &&
                     find_piece(plan, home, patch->experts - 1, 0, &last) &&
                     !find_piece(plan, home, patch->experts, 0, &beyond);
    if (!is_stack && !are_apart)
        return FAIL(EINVAL,
                    "\"%s\" has factors of rank %zu for %zu experts, but \"%s\" (%s) is of a layer "
                    "with another number, so the adapter is for another model",
                    patch->key, patch->rank, patch->experts, home->tensor->name,
                    spec_label(spec).text);
    home->rows = spec->shape[is_stack] * home->piece_count;
    home->columns = spec->shape[is_stack + 1];
    return true;
}

static unsigned turns_that_fit(const struct patch *patch, const struct home *home)
{
    uint64_t a = patch->parts[PART_DOWN]->spec.shape[1], b = patch->parts[PART_UP]->spec.shape[0];
    return (b == home->rows && a == home->columns ? 1U << TURN_PLAIN : 0) |
           (a == home->rows && b == home->columns ? 1U << TURN_TRANSPOSED : 0);
}

static enum expert_turn only_turn(unsigned turns)
{
    return turns == 1U << TURN_PLAIN        ? TURN_PLAIN
           : turns == 1U << TURN_TRANSPOSED ? TURN_TRANSPOSED
                                            : TURN_UNKNOWN;
}

/* Up to 0.18, PEFT took every stack for [experts, inputs, outputs]. From 0.19.1 on, it asks. */
static enum expert_turn turn_by_version(const struct splitting *splitting, const struct home *home)
{
    const struct adapter_extras *extras = &splitting->adapter->config.extras;
    char *end;
    if (!extras->version || extras->is_by_unsloth || !is_digit(*extras->version))
        return TURN_UNKNOWN;
    unsigned long major = strtoul(extras->version, &end, 10);
    unsigned long minor = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
    unsigned long step = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
    bool is_release = !*end;
    if (!major && minor < 19)
        return is_release ? TURN_TRANSPOSED : TURN_UNKNOWN;
    bool asks = major || minor > 19 || step > !is_release;
    return asks && (home->pieces || is_stored_by_outputs(splitting->plan, home->tensor))
               ? TURN_PLAIN
               : TURN_UNKNOWN;
}

static enum expert_turn turn_of_square(const struct splitting *splitting, const struct home *home)
{
    if (splitting->layout.turn)
        return splitting->layout.turn;
    /* Its loader turns only those stacks whose shapes ask for it. */
    if (splitting->model_type && starts_with(splitting->model_type, "qwen3_vl_moe"))
        return TURN_UNKNOWN;
    return splitting->seen ? only_turn(splitting->seen) : turn_by_version(splitting, home);
}

static enum expert_order order_of(const struct splitting *splitting, const struct patch *patch)
{
    const struct adapter_extras *extras = &splitting->adapter->config.extras;
    if (splitting->layout.order)
        return splitting->layout.order;
    if (extras->expert_order)
        return expert_order_named(extras->expert_order);
    return extras->is_by_unsloth && patch->rank > 1 ? ORDER_UNKNOWN : ORDER_RANK_MAJOR;
}

/* A factor with its elements in another order, as [experts, rows, columns]. */
static const struct tensor *arrange(struct adapter *adapter, const struct tensor *factor,
                                    const struct axis steps[static 3])
{
    size_t width = dtype_width(factor->spec.dtype);
    struct axis axes[3], simple[AXIS_LIMIT];
    struct tensor *stack = arena_copy(&adapter->arena, factor, sizeof *factor);
    if (!stack || !VEC_RESERVE(&adapter->views, 1))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(axes); i++)
        axes[i] = (struct axis){steps[i].count, steps[i].stride * width};
    struct strided view = {factor->spec.dtype, factor->start, .rank = COUNT_OF(axes), axes};
    view = strided_simplify(view, simple);
    stack->start = 0;
    if (!(stack->expr = expr_strided(factor->expr, &view)))
        return NULL;
    adapter->views.items[adapter->views.count++] = stack->expr;
    return stack;
}

/* A is [experts * rank, a], and B is [b, rank * experts] or [b, experts * rank]. */
static bool arrange_stacks(struct adapter *adapter, struct patch *patch,
                           struct expert_layout layout)
{
    const struct tensor *a = patch->parts[PART_DOWN], *b = patch->parts[PART_UP];
    uint64_t experts = patch->experts, rank = patch->rank, width = a->spec.shape[1];
    bool is_grouped = layout.order == ORDER_GROUPED;
    struct axis a_expert = {experts, rank * width}, a_rank = {rank, width}, a_side = {width, 1};
    struct axis b_expert = {experts, is_grouped ? rank : 1};
    struct axis b_rank = {rank, is_grouped ? 1 : experts};
    struct axis b_side = {b->spec.shape[0], rank * experts};
    if (layout.turn == TURN_TRANSPOSED) {
        patch->stacks[PART_UP] = arrange(adapter, a, (struct axis[]){a_expert, a_side, a_rank});
        patch->stacks[PART_DOWN] = arrange(adapter, b, (struct axis[]){b_expert, b_rank, b_side});
    } else {
        patch->stacks[PART_UP] = arrange(adapter, b, (struct axis[]){b_expert, b_side, b_rank});
        patch->stacks[PART_DOWN] = arrange(adapter, a, (struct axis[]){a_expert, a_rank, a_side});
    }
    return patch->stacks[PART_UP] && patch->stacks[PART_DOWN];
}

/* The matrix of that number, if the stack is taken for matrices of this shape. */
static const struct tensor *matrix_of(const struct tensor *stack, uint64_t number,
                                      const uint64_t shape[static 2], struct arena *arena)
{
    struct tensor matrix = *stack;
    matrix.size = shape[0] * shape[1] * dtype_width(stack->spec.dtype);
    matrix.start = number * matrix.size;
    matrix.spec.shape = arena_copy(arena, shape, 2 * sizeof *shape);
    return matrix.spec.shape ? arena_copy(arena, &matrix, sizeof matrix) : NULL;
}

static bool add_piece(struct splitting *splitting, struct patch patch, const struct home *home,
                      uint64_t number)
{
    struct arena *arena = &splitting->adapter->arena;
    uint64_t expert = number / home->piece_count, rows = home->rows / home->piece_count;
    patch.parts[PART_UP] =
        matrix_of(patch.stacks[PART_UP], number, (uint64_t[]){rows, patch.rank}, arena);
    patch.parts[PART_DOWN] =
        matrix_of(patch.stacks[PART_DOWN], expert, (uint64_t[]){patch.rank, home->columns}, arena);
    if (!patch.parts[PART_UP] || !patch.parts[PART_DOWN])
        return false;
    patch.experts = 1;
    if (home->pieces) {
        AUTO_BUF struct buf name = {0};
        bool is_there =
            find_piece(splitting->plan, home, expert, number % home->piece_count, &name);
        if (!buf_ok(&name) || (!is_there && !(patch.sought = arena_strdup(arena, name.data))))
            return false;
        patch.position = map_get(&splitting->plan->by_name, name.data);
    } else {
        patch.is_stacked = true;
        patch.first_row = expert * rows;
        patch.rows = rows;
    }
    return VEC_PUSH(&splitting->result, patch);
}

static bool split(struct splitting *splitting, struct patch patch)
{
    struct home home;
    if (!patch_check_floats(&patch) || !find_home(&home, splitting->plan, &patch))
        return false;
    struct expert_layout layout = {order_of(splitting, &patch),
                                   only_turn(turns_that_fit(&patch, &home))};
    if (layout.turn && splitting->layout.turn && layout.turn != splitting->layout.turn)
        return FAIL(EINVAL, "the shapes of \"%s\" rule out --experts %s", patch.key,
                    expert_turn_name(splitting->layout.turn));
    if (!layout.turn)
        layout.turn = turn_of_square(splitting, &home);
    if (!layout.turn)
        patch.obstacle = "its weights are square, and nothing tells whether an expert's change is "
                         "B A, as since PEFT 0.19.1 in most models, or its transpose, as before "
                         "and in gpt-oss; say which with --experts plain or --experts transposed";
    if (!layout.order)
        patch.obstacle = "it may be Unsloth's, and does not record how the columns of lora_B are "
                         "ordered; give --experts grouped_by_expert if an Unsloth before 2026.9.6 "
                         "trained it, or else --experts rank_major";
    if (!arrange_stacks(splitting->adapter, &patch, layout))
        return false;
    for (uint64_t number = 0; number < patch.experts * home.piece_count; number++)
        if (!add_piece(splitting, patch, &home, number))
            return false;
    return true;
}

/* transformers 4 had a layer for each expert, and its adapters have factors for each. */
static bool find_rows(const struct plan *plan, struct patch *patch)
{
    const struct planned *stack = &plan->tensors.items[patch->position];
    const char *number = find_expert_number(patch->name);
    if (!number || find_expert_number(stack->name) || !stack->spec || stack->spec->rank != 3)
        return true;
    uint64_t expert = strtoull(number, NULL, 10), rows = stack->spec->shape[1];
    if (!is_stored_by_outputs(plan, stack) || expert >= stack->spec->shape[0])
        return FAIL(EINVAL, "\"%s\" is for one expert, whose rows stfs cannot find in \"%s\" (%s)",
                    patch->key, stack->name, spec_label(stack->spec).text);
    bool is_half = ends_with(stack->name, ".gate_up_proj");
    bool is_up = strstr(number, ".up_proj.") || strstr(number, ".w3.");
    patch->is_stacked = true;
    patch->rows = is_half ? rows / 2 : rows;
    patch->first_row = expert * rows + (is_half && is_up ? rows / 2 : 0);
    return true;
}

static bool look_at_shapes(struct splitting *splitting, const struct patch *patch)
{
    struct home home;
    if (!find_home(&home, splitting->plan, patch))
        return false;
    unsigned turns = turns_that_fit(patch, &home);
    splitting->seen |= only_turn(turns) ? turns : 0;
    return turns || FAIL(EINVAL,
                         "\"%s\" (%s) and its up factor (%s) fit no expert of %" PRIu64
                         " x %" PRIu64 ", as \"%s\" makes it, so the adapter is for another model",
                         patch->key, spec_label(&patch->parts[PART_DOWN]->spec).text,
                         spec_label(&patch->parts[PART_UP]->spec).text, home.rows, home.columns,
                         home.tensor->name);
}

static bool split_all(struct splitting *splitting)
{
    bool has_any = false;
    VEC_EACH (patch, &splitting->adapter->patches) {
        has_any |= patch->experts > 1;
        if (patch->position != NOT_FOUND &&
            !(patch->experts > 1 ? look_at_shapes(splitting, patch)
                                 : find_rows(splitting->plan, patch)))
            return false;
    }
    if (!has_any && (splitting->layout.order || splitting->layout.turn))
        return FAIL(EINVAL, "--experts is for an adapter that has one pair of factors for all "
                            "experts, and this one has none");
    VEC_EACH (patch, &splitting->adapter->patches) {
        bool splits = patch->experts > 1 && patch->position != NOT_FOUND;
        if (!(splits ? split(splitting, *patch) : VEC_PUSH(&splitting->result, *patch)))
            return false;
    }
    return true;
}

bool split_experts(struct adapter *adapter, const struct merging *merging)
{
    struct splitting splitting = {adapter, &merging->plan, merging->model_type,
                                  merging->recipe->experts};
    bool ok = split_all(&splitting);
    free(adapter->patches.items);
    adapter->patches.items = splitting.result.items;
    adapter->patches.count = splitting.result.count;
    adapter->patches.capacity = splitting.result.capacity;
    return ok;
}
