#include "parts/tokens.h"

#include "arch/keys.h"
#include "arch/names.h"
#include "base/report.h"
#include "expr/formula.h"
#include "expr/weave.h"
#include "tensor/convert.h"
#include "tensor/reduction.h"
#include "workspace/intake.h"

#define VOCABULARY_KEY "vocab_size"

void token_adding_free(struct token_adding *adding)
{
    free(adding->tables.items);
    model_config_free(&adding->config);
}

/* A bias may be stored as a single row. */
static size_t axis_of_tokens(const struct spec *spec)
{
    return spec->rank == 2 && spec->shape[0] == 1;
}

static bool check_table(const struct named_spec *table, uint64_t rows)
{
    const struct spec *spec = table->spec;
    if (table->role != QUANTISED_NOT || !convert_is_castable(spec->dtype))
        return REFUSE("\"%.200s\" is quantised; run `stfs dequantize` first", table->name);
    return (spec->rank && spec_count(spec) && spec->shape[axis_of_tokens(spec)] == rows) ||
           REFUSE("\"%.200s\" is %s, and so has no row for each of the %" PRIu64
                  " tokens of the config",
                  table->name, spec_label(spec).text, rows);
}

/* Heads have many names, so outside the layers the shape decides. */
static bool is_table(const struct named_spec *tensor, uint64_t rows, uint64_t width)
{
    const char *name = tensor->name;
    const struct spec *spec = tensor->spec;
    bool has_rows = spec->rank && spec->shape[axis_of_tokens(spec)] == rows;
    if (scope_of(name).tower > TOWER_TEXT)
        return false;
    if (name_is(name, IS_EMBEDDING) || name_is(name, IS_HEAD) || name_is(name, HAS_LAYER_COLUMNS))
        return true;
    if (name_is(name, HAS_TOKENS))
        return has_rows || tensor->role != QUANTISED_NOT;
    bool is_like_head = spec_count(spec) == rows || spec_count(spec) == rows * width;
    return has_rows && is_like_head && rows != width && !find_number(name) &&
           !name_is(name, HAS_POSITIONS) && !name_is(name, IS_PROJECTOR);
}

static bool find_tables(struct token_adding *adding, const struct plan *plan, uint64_t rows)
{
    const struct spec *embedding = NULL;
    VEC_EACH (tensor, &plan->tensors) {
        if (!plan_check_sound(plan, tensor))
            return false;
        if (name_is(tensor->name, IS_EMBEDDING) && tensor->spec->rank == 2)
            embedding = tensor->spec;
    }
    if (!embedding)
        return REFUSE("TARGET has no embedding that stfs knows, such as embed_tokens.weight");
    AUTO_FREE struct named_spec *roles = plan_roles(plan);
    for (size_t i = 0; roles && i < plan->tensors.count; i++)
        if (is_table(&roles[i], rows, embedding->shape[1]) &&
            !(check_table(&roles[i], rows) &&
              VEC_PUSH(&adding->tables, plan->tensors.items[i].name)))
            return false;
    return roles;
}

/* The mean of the first rows, so many times. Spare rows were never trained, and do not count. */
static struct expr *repeat_mean(struct workspace *ws, struct expr *table, const struct dtype *dtype,
                                struct reduction mean, uint64_t times)
{
    AUTO_HELD struct expr *held = expr_hold(table);
    AUTO_INTAKE struct intake intake = {0};
    struct byte_reader reader = expr_reader(held);
    if (!intake_begin(&intake, ws))
        return NULL;
    struct byte_writer writer = intake_writer(&intake);
    progress_begin("averaging", dtype_size(dtype, mean.length * mean.inner));
    bool is_stored = reduce(&mean, &reader, &writer) && intake_finish(&intake, false);
    progress_end();
    if (!is_stored)
        return NULL;
    struct formula repeated = {{dtype, (uint64_t[]){times, mean.inner}, 2},
                               &(struct formula_input){mean.to, .axes = 1},
                               1,
                               &(struct formula_step){STEP_INPUT},
                               1};
    return expr_formula(&repeated, &intake.bytes);
}

static bool add_rows(const struct token_adding *adding, const struct parts_step *step,
                     const struct planned *tensor, uint64_t rows)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    const struct dtype *dtype = tensor->spec->dtype;
    uint64_t count = adding->tokens->count, end = adding->first + count, size = tensor->size / rows;
    struct reduction mean = {
        REDUCE_MEAN, 1, adding->first, size / dtype_width(dtype), dtype, working_dtype(dtype)};
    AUTO_EXPR struct expr *old = planned_expr(step->plan, tensor);
    AUTO_EXPR struct expr *new = old ? repeat_mean(step->files->ws, old, dtype, mean, count) : NULL;
    if (!new || !weave_add(&builder, old, (struct cells){0, adding->first * size, 1}) ||
        !weave_add(&builder, new, (struct cells){0, count * size, 1}) ||
        (end < rows &&
         !weave_add(&builder, old, (struct cells){end * size, (rows - end) * size, 1})))
        return false;
    AUTO_EXPR struct expr *bytes = weave_finish(&builder);
    struct spec spec = *tensor->spec;
    uint64_t *shape = arena_copy(&arena, spec.shape, spec.rank * sizeof *shape);
    if (!bytes || !shape)
        return false;
    shape[axis_of_tokens(&spec)] = max_u64(rows, end);
    spec.shape = shape;
    return rework_put(step->rework,
                      (struct tensor_value){tensor->name, &spec, bytes, tensor->notes});
}

static bool follow_config(struct token_adding *adding, struct edited_files *files, uint64_t rows)
{
    struct model_config *config = &adding->config;
    uint64_t number, wanted = max_u64(rows, adding->first + adding->tokens->count);
    VEC_EACH (entry, &config->entries)
        if (key_role(entry->key) == KEY_TOKENS && entry_is_number(entry, &number) &&
            number == rows && !model_config_set_number(config, entry->object, entry->key, wanted))
            return false;
    return model_config_store(config, files);
}

bool tokens_add(struct token_adding *adding, const struct parts_step *step)
{
    struct model_config *config = &adding->config;
    uint64_t rows;
    if (!model_config_of_target(config, step->files, ""))
        return false;
    if (!entry_is_number(model_config_find(config, TEXT_KEY, VOCABULARY_KEY), &rows) &&
        !entry_is_number(model_config_find(config, "", VOCABULARY_KEY), &rows))
        return REFUSE("this needs a model folder that is saved with its " CONFIG_FILE
                      ", and a " VOCABULARY_KEY " there");
    if (!find_tables(adding, step->plan, rows) || !token_lists_extend(adding, step->files))
        return false;
    if (adding->first > rows)
        return REFUSE("the tokenizer has %" PRIu64
                      " tokens, but the model has rows for only %" PRIu64
                      "; give it the others with `stfs set` first",
                      adding->first, rows);
    VEC_EACH (name, &adding->tables)
        if (!step->files->dry_run && !add_rows(adding, step, plan_find(step->plan, *name), rows))
            return false;
    return follow_config(adding, step->files, rows);
}
