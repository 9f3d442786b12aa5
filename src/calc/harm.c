/*
 * What a formula ruins. Staging must be quick, so beyond the first few MiB it only takes samples,
 * and leaves the search for Inf and NaN to the commit.
 */
#include <math.h>

#include "arch/names.h"
#include "base/report.h"
#include "calc/calc.h"
#include "edit/kept_change.h"
#include "expr/elements.h"
#include "merge/other_rows.h"
#include "tensor/convert.h"
#include "tensor/losses.h"
#include "tensor/ruin.h"

#define READ_WHOLE (4 * MIB)
#define WIDE (&dtypes[DTYPE_F64])
enum { PIECES = 4, PIECE = 256 };

static bool warn(struct calculation *calculation, struct subject *subject, bool is_of_nonfinite,
                 const char *message)
{
    struct arena *arena = &calculation->arena;
    uint32_t known;
    if (!message || !map_add(&calculation->warnings, message, 0, &known))
        return false;
    if (known == NOT_FOUND)
        notice("warning: \"%s\": %s", subject->tensor->name, message);
    return is_of_nonfinite ? notes_add_nonfinite(&subject->notes, message, arena)
                           : notes_add(&subject->notes, WARNING_VALUES, message, arena);
}

struct sample {
    struct losses losses;
    bool is_ruined;
};

static bool add_piece(struct sample *sample, const struct subject *subject,
                      const struct expr *exact, uint64_t first, size_t count)
{
    const struct dtype *dtype = subject->slice.part.dtype;
    double meant[PIECE], after[PIECE], before[PIECE], rounded[PIECE];
    if (!read_converted(exact, WIDE, WIDE, meant, first, count) ||
        !read_converted(subject->after, dtype, WIDE, after, first, count))
        return false;
    if (dtype != WIDE)
        convert_counting_losses(WIDE, meant, dtype, rounded, count, &sample->losses);
    if (floats_are_finite(WIDE, after, count))
        return true;
    if (!read_converted(subject->before, dtype, WIDE, before, first, count))
        return false;
    for (size_t i = 0; i < count; i++)
        sample->is_ruined |= value_is_ruined(after[i], before[i]);
    return true;
}

static bool take_sample(struct sample *sample, const struct subject *subject)
{
    AUTO_EXPR struct expr *exact = expr_formula_as(subject->after, WIDE);
    uint64_t total = spec_count(&subject->slice.part);
    uint64_t step = max_u64(div_round_up(total, PIECES), PIECE);
    for (uint64_t first = 0; exact && first < total; first += step)
        if (!add_piece(sample, subject, exact, first, bytes_within(total, first, PIECE)))
            return false;
    return exact;
}

static bool check_values(struct calculation *calculation, struct subject *subject, uint64_t *room)
{
    AUTO_HELD struct expr *held_before = expr_hold(subject->before);
    AUTO_HELD struct expr *held_after = expr_hold(subject->after);
    const struct spec *spec = &subject->slice.part;
    struct sample sample = {0};
    if (!take_sample(&sample, subject))
        return false;
    uint64_t ruined = sample.is_ruined;
    if (!ruined && expr_size(held_after) <= *room) {
        *room -= expr_size(held_after);
        if (!count_ruined(&(struct tensor_reader){spec, expr_reader(held_after)},
                          &(struct tensor_reader){spec, expr_reader(held_before)}, &ruined))
            return false;
    } else if (!ruined && !notes_join(&subject->notes, NOTES_UNCHECKED, &calculation->arena)) {
        return false;
    }
    if (ruined &&
        !warn(calculation, subject, true,
              "the formula gave it Inf or NaN; undo that, and mend the formula or cast to "
              "a wider dtype first"))
        return false;
    return !losses_empty_tensor(&sample.losses) ||
           warn(
               calculation, subject, false,
               arena_printf(&calculation->arena,
                            "most of the formula's values round to zero in %s; undo that, and cast "
                            "to a wider dtype first",
                            spec->dtype->name));
}

/* The subjects of one dtype. */
struct rounding {
    const struct subject *subjects;
    const struct dtype *dtype;
};

static uint64_t count_values(const void *context, size_t position)
{
    const struct rounding *rounding = context;
    const struct spec *spec = &rounding->subjects[position].slice.part;
    return spec->dtype == rounding->dtype ? spec_count(spec) : 0;
}

static bool measure_kept(const void *context, size_t position, double *kept)
{
    const struct rounding *rounding = context;
    const struct subject *subject = &rounding->subjects[position];
    AUTO_EXPR struct expr *exact = expr_formula_as(subject->after, WIDE);
    struct typed_bytes before = {subject->before, rounding->dtype};
    return exact &&
           kept_of_tensor((struct value_change){before, {exact, WIDE}},
                          (struct value_change){before, {subject->after, rounding->dtype}}, kept);
}

static bool check_rounding(struct calculation *calculation, const struct dtype *dtype)
{
    struct subject *subjects = calculation->subjects.list.items;
    size_t count = calculation->subjects.list.count;
    struct rounding rounding = {subjects, dtype};
    double kept;
    if (!kept_of_model((struct changed_tensors){count, count_values, measure_kept, &rounding},
                       &kept))
        return false;
    if (kept >= LEAST_KEPT)
        return true;
    const char *message = arena_printf(
        &calculation->arena,
        "rounding to %s leaves only about %.0f%% of the formula's change; undo that, cast to %s, "
        "compute again, and save it in that dtype",
        dtype->name, 100 * fmax(kept, 0),
        dtype->bits == 8    ? "BF16"
        : dtype->bits == 16 ? "F32"
                            : "F64");
    for (size_t i = 0; i < count; i++)
        if (count_values(&rounding, i) && !warn(calculation, &subjects[i], false, message))
            return false;
    return true;
}

static bool warn_of_rows(void *context, uint32_t position, const char *message)
{
    struct calculation *calculation = context;
    notice("warning: %s", message);
    return notes_add(&calculation->subjects.list.items[position].notes, WARNING_CONFIG, message,
                     &calculation->arena);
}

/* Whoever gives a selector has chosen the rows, and a layer is not worth reading two tokenizers. */
static bool check_rows(struct calculation *calculation, const struct other_model *other)
{
    const struct subject *subjects = calculation->subjects.list.items;
    size_t count = calculation->subjects.list.count;
    AUTO_FREE struct named_spec *tensors = mem_zeroed(count, sizeof *tensors);
    AUTO_FREE bool *chosen = mem_zeroed(count, sizeof *chosen);
    bool has_any = false;
    if (!tensors || !chosen)
        return false;
    for (size_t i = 0; i < count; i++) {
        tensors[i] = (struct named_spec){subjects[i].tensor->name, subjects[i].tensor->spec};
        bool is_in_layer =
            find_number(tensors[i].name) && !name_is(tensors[i].name, IS_TOKEN_TABLE);
        has_any |= chosen[i] = !subjects[i].selector && !is_in_layer;
    }
    if (!has_any)
        return true;
    return compare_other_rows(
        &(struct row_comparison){calculation->files, calculation->plan->source, other->plan.source,
                                 tensors, chosen, count, "the formula", warn_of_rows, calculation});
}

bool find_harm(struct calculation *calculation)
{
    uint64_t room = READ_WHOLE;
    VEC_EACH (variable, &calculation->variables)
        if (variable->kind == VARIABLE_MODEL && variable->other &&
            !check_rows(calculation, variable->other))
            return false;
    VEC_EACH (subject, &calculation->subjects.list)
        if (!check_values(calculation, subject, &room))
            return false;
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        if (dtype != WIDE && convert_is_castable(dtype) && !check_rounding(calculation, dtype))
            return false;
    return true;
}
