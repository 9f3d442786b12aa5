#include "expr/blended.h"

#include "expr/elements.h"

enum { CHUNK_ELEMENTS = 1 << 16 };

static const char *const rule_words[BLEND_RULES] = {"sum",  "deltas", "ties",
                                                    "mean", "dare",   "dare-ties"};

struct blended_expr {
    struct expr expr;
    struct blend blend;
    struct blend_term terms[];
};

static const struct blend *blend_of(const struct expr *expr)
{
    return &((const struct blended_expr *)expr)->blend;
}

static size_t width_of(const struct blend *blend, size_t term)
{
    return dtype_width(blend->terms[term].dtype);
}

static bool read_terms(const struct expr *expr, char *const *data, uint64_t first, size_t count)
{
    const struct blend *blend = blend_of(expr);
    for (size_t i = 0; i < blend->count; i++) {
        size_t width = width_of(blend, i);
        /* The base is often the first term, and reading that twice would double with each merge. */
        if (i && expr->inputs[i] == expr->inputs[0])
            memcpy(data[i], data[0], count * width);
        else if (!expr_read(expr->inputs[i], data[i], count * width, first * width))
            return false;
    }
    return true;
}

static bool read_elements(const struct expr *expr, char *out, uint64_t first, size_t count)
{
    const struct blend *blend = blend_of(expr);
    size_t room = (size_t)min_u64(count, CHUNK_ELEMENTS), size = blend->count * sizeof(char *);
    for (size_t i = 1; i < blend->count; i++)
        size += room * width_of(blend, i);
    AUTO_FREE char **data = mem_alloc(size);
    if (!data)
        return false;
    char *next = (char *)(data + blend->count);
    for (size_t i = 1; i < blend->count; next += room * width_of(blend, i++))
        data[i] = next;

    for (size_t done = 0, part; done < count; done += part) {
        part = (size_t)min_u64(count - done, room);
        data[0] = out + done * width_of(blend, 0);
        if (!read_terms(expr, data, first + done, part))
            return false;
        blend_elements(blend, data, first + done, part);
    }
    return true;
}

static void describe_blended(const struct expr *expr, struct buf *record)
{
    const struct blend *blend = blend_of(expr);
    record_word(record, rule_words[blend->rule]);
    for (const struct blend_term *term = blend->terms; term < blend->terms + blend->count; term++) {
        record_word(record, term->dtype->name);
        record_real(record, term->weight);
        if (blend_drops(blend->rule)) {
            record_number(record, term->drop.seed);
            record_number(record, term->drop.bound);
        }
        if (blend->rule != BLEND_TIES)
            continue;
        record_number(record, term->trim.least);
        record_number(record, term->trim.end);
    }
}

static struct expr *restore_blended(const struct stored_expr *stored)
{
    AUTO_FREE struct blend_term *terms = mem_zeroed(stored->input_count, sizeof *terms);
    if (!terms)
        return NULL;
    struct blend blend = {BLEND_SUM, terms, stored->input_count};
    const char *rule = record_next_word(stored->words);
    while (blend.rule < BLEND_RULES && !str_eq(rule, rule_words[blend.rule]))
        blend.rule++;
    for (struct blend_term *term = terms; term < terms + blend.count; term++) {
        term->dtype = record_next_dtype(stored->words);
        term->weight = record_next_real(stored->words);
        if (blend_drops(blend.rule)) {
            term->drop.seed = record_next_number(stored->words);
            term->drop.bound = (uint32_t)record_next_number(stored->words);
        }
        if (blend.rule != BLEND_TIES)
            continue;
        term->trim.least = record_next_number(stored->words) & INT32_MAX;
        term->trim.end = record_next_number(stored->words);
    }
    return expr_blended(&blend, stored->inputs);
}

const struct expr_kind blended_kind = {"blend", read_by_elements, .describe = describe_blended,
                                       .restore = restore_blended, .read_elements = read_elements};

static bool is_sound(const struct blend *blend, struct expr *const *inputs)
{
    if (blend->rule >= BLEND_RULES || blend->count < 2)
        return false;
    uint64_t count = expr_size(inputs[0]) / width_of(blend, 0), size;
    for (size_t i = 0; i < blend->count; i++)
        if (!mul_u64(count, width_of(blend, i), &size) || size != expr_size(inputs[i]))
            return false;
    return true;
}

struct expr *expr_blended(const struct blend *blend, struct expr *const *inputs)
{
    if (!is_sound(blend, inputs))
        return FAIL_NULL(EINVAL, "a malformed blend");
    size_t terms_size = blend->count * sizeof *blend->terms;
    struct expr *expr = expr_new(
        (struct expr_recipe){&blended_kind, sizeof(struct blended_expr) + terms_size,
                             expr_size(inputs[0]), inputs, blend->count, width_of(blend, 0)});
    if (!expr)
        return NULL;
    struct blended_expr *self = (struct blended_expr *)expr;
    memcpy(self->terms, blend->terms, terms_size);
    self->blend = (struct blend){blend->rule, self->terms, blend->count};
    return expr;
}

struct expr *expr_blended_over(const struct expr *blended, struct expr *first,
                               const struct dtype *dtype)
{
    struct blend blend = *blend_of(blended);
    AUTO_FREE struct blend_term *terms = mem_zeroed(blend.count, sizeof *terms);
    AUTO_FREE struct expr **inputs = mem_zeroed(blend.count, sizeof(struct expr *));
    if (!terms || !inputs)
        return NULL;
    for (size_t i = 0; i < blend.count; i++) {
        terms[i] = blend.terms[i];
        inputs[i] = i ? blended->inputs[i] : first;
    }
    terms->dtype = dtype;
    blend.terms = terms;
    return expr_blended(&blend, inputs);
}
