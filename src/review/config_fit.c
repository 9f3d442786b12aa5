/* Warnings that the tensors have stopped fitting their config, or their own numbering. */
#include "base/text.h"
#include "draft/plan_files.h"
#include "format/component.h"
#include "format/config.h"
#include "review/rules.h"
#include "review/stacks.h"

/* The half of a model that a name or a key speaks of. */
enum side { SIDE_NONE, SIDE_ENCODER, SIDE_DECODER, SIDES };

/* And the tower, in a model that has one for each kind of input. */
enum tower { TOWER_NONE, TOWER_TEXT, TOWER_VISION };

/* A number of the model that a config can state: a stack's layers, or the rows of a tensor. */
struct measure {
    const char *name;
    uint64_t before, after;
    bool is_vocabulary;
    enum side side;
    enum tower tower;
    bool has_own_count; /* a decoder's, under a key that says so */
};

/* A setting that states such a number. */
struct statement {
    const char *key;
    uint64_t before, after;
    bool is_vocabulary;
    bool is_new; /* so it has no `before` */
    enum side side;
    enum tower tower;
};

struct fit {
    struct plan *plan;
    const char *prefix; /* of the config's path, and of the names of its tensors */
    const char *shown_as;
    VEC(struct measure) measures;
    VEC(struct statement) statements;
};

static bool is_any_of(const char *text, const char *const *words, size_t count, bool as_part)
{
    for (size_t i = 0; i < count; i++)
        if (as_part ? strstr(text, words[i]) != NULL : str_eq(text, words[i]))
            return true;
    return false;
}

/* The first word counts, since a decoder may be built of another model's encoder. */
static enum side side_of(const char *name)
{
    const char *encoder = strstr(name, "encoder"), *decoder = strstr(name, "decoder");
    if (decoder && (!encoder || decoder < encoder))
        return SIDE_DECODER;
    return encoder ? SIDE_ENCODER : SIDE_NONE;
}

static enum tower tower_of(const char *name)
{
    if (strstr(name, "vision") || strstr(name, "visual"))
        return TOWER_VISION;
    return strstr(name, "text") || strstr(name, "language") ? TOWER_TEXT : TOWER_NONE;
}

static bool are_opposite(enum side a, enum side b)
{
    return a != SIDE_NONE && b != SIDE_NONE && a != b;
}

static bool states_layers(const char *key)
{
    static const char *const keys[] = {"num_hidden_layers", "num_layers",     "n_layer",
                                       "n_layers",          "encoder_layers", "decoder_layers",
                                       "num_single_layers", "depth",          "num_decoder_layers",
                                       "num_encoder_layers"};
    return is_any_of(path_name(key), keys, COUNT_OF(keys), false);
}

static bool has_row_for_each_token(const char *name)
{
    static const char *const parts[] = {
        "embed_tokens",    "word_embed",    "tok_embed",         "token_embed",
        "embed_in",        "embed_out",     "embeddings.weight", "wte",
        "lm_head",         "shared.weight", "predictions.bias",  "predictions.decoder",
        "vocab_projector", "proj_out"};
    return is_any_of(name, parts, COUNT_OF(parts), true) && !strstr(name, "position");
}

static bool read_number(const struct buf *text, const struct setting *setting, uint64_t *number)
{
    struct json json = json_open(text->data + setting->offset, setting->length);
    return json_u64(&json, number);
}

/* `old` is NULL for a setting that has been added. */
static bool add_statement(struct fit *fit, const struct buf *texts, const struct setting *old,
                          const struct setting *new)
{
    struct statement statement = {arena_strdup(&fit->plan->arena, new->key + 1),
                                  .is_vocabulary = !states_layers(new->key), .is_new = !old};
    if (!statement.key)
        return false;
    if (!statement.is_vocabulary) {
        enum side own = side_of(path_name(new->key));
        statement.side = own == SIDE_NONE ? side_of(new->key) : own;
        statement.tower = tower_of(new->key);
    }
    if (old && !read_number(&texts[0], old, &statement.before))
        statement.is_new = true;
    if (!read_number(&texts[1], new, &statement.after))
        return true;
    return VEC_PUSH(&fit->statements, statement);
}

/* `texts` are the config before and after. One that cannot be parsed states nothing. */
static bool find_statements(struct fit *fit, const struct buf *texts)
{
    AUTO_CONFIG struct config before = {0};
    AUTO_CONFIG struct config after = {0};
    AUTO_MAP struct map by_key = {0};
    if (!config_parse(&before, &texts[0]) || !config_parse(&after, &texts[1]))
        return last_error()->code == EINVAL;
    for (size_t i = before.settings.count; i--;)
        if (!map_add(&by_key, before.settings.items[i].key, i, NULL))
            return false;
    VEC_EACH (setting, &after.settings) {
        uint32_t earlier = map_get(&by_key, setting->key);
        const struct setting *old = earlier == NOT_FOUND ? NULL : &before.settings.items[earlier];
        bool counts = states_layers(setting->key) || str_eq(path_name(setting->key), "vocab_size");
        if (counts && !add_statement(fit, texts, old, setting))
            return false;
    }
    return true;
}

static bool find_measures(struct fit *fit, const struct stacks *stacks)
{
    VEC_EACH (stack, &stacks->list) {
        if (!stack->after.count || !starts_with(stack->prefix, fit->prefix))
            continue;
        const char *name = stack->prefix + strlen(fit->prefix);
        struct measure measure = {stack->prefix, stack->before.count, stack->after.count,
                                  .side = side_of(name), .tower = tower_of(name)};
        if (!VEC_PUSH(&fit->measures, measure))
            return false;
    }
    VEC_EACH (tensor, &fit->plan->tensors) {
        const struct tensor *was = tensor->was;
        if (!was || !was->spec.rank || !tensor->spec || !tensor->spec->rank ||
            !starts_with(was->name, fit->prefix) || !has_row_for_each_token(was->name))
            continue;
        struct measure measure = {tensor->name, was->spec.shape[0], tensor->spec->shape[0], true};
        if (!VEC_PUSH(&fit->measures, measure))
            return false;
    }
    return true;
}

static bool could_state(const struct statement *statement, const struct measure *measure)
{
    if (statement->is_vocabulary != measure->is_vocabulary ||
        are_opposite(statement->side, measure->side))
        return false;
    if (statement->tower && measure->tower && statement->tower != measure->tower)
        return false;
    if (!statement->is_new)
        return statement->before == measure->before;
    if (statement->side)
        return statement->side == measure->side;
    /* A tower may have other stacks, of any depth, so a new count only excuses. */
    return statement->tower && statement->tower == measure->tower &&
           statement->after == measure->after;
}

/* Where the decoder has a count of its own, as in T5 or Whisper, the plain one is the encoder's. */
static void find_own_counts(struct fit *fit)
{
    VEC_EACH (measure, &fit->measures)
        VEC_EACH (statement, &fit->statements)
            if (measure->side == SIDE_DECODER && statement->side == SIDE_DECODER)
                measure->has_own_count |= could_state(statement, measure);
}

static bool agreed(const struct statement *statement, const struct measure *measure)
{
    if (measure->has_own_count && statement->side == SIDE_NONE)
        return false;
    return could_state(statement, measure);
}

static bool some_statement_fits(const struct fit *fit, const struct measure *measure)
{
    VEC_EACH (statement, &fit->statements)
        if (agreed(statement, measure) && statement->after == measure->after)
            return true;
    return false;
}

/* For each side, whether a statement fits some measure of it. */
struct fitting {
    bool sides[SIDES];
};

static struct fitting find_fitting(const struct fit *fit, const struct statement *statement)
{
    struct fitting fitting = {0};
    VEC_EACH (measure, &fit->measures)
        if (agreed(statement, measure) && statement->after == measure->after)
            fitting.sides[measure->side] = true;
    return fitting;
}

static bool fits_beside(struct fitting fitting, enum side side)
{
    for (enum side other = 0; other < SIDES; other++)
        if (fitting.sides[other] && !are_opposite(other, side))
            return true;
    return false;
}

/* Two stacks, or two settings, may have had the same count by chance, so a fit excuses another. */
static bool has_drifted(const struct fit *fit, const struct statement *statement,
                        struct fitting fitting, const struct measure *measure)
{
    if (!agreed(statement, measure) || statement->after == measure->after)
        return false;
    bool is_accounted_for = some_statement_fits(fit, measure);
    bool fits_another = fits_beside(fitting, SIDE_NONE);
    /* One count for both halves cannot fit once they differ. */
    if (!measure->is_vocabulary && measure->after == measure->before)
        return !fits_another || (!is_accounted_for && !fits_beside(fitting, measure->side));
    bool is_surely_meant = statement->after != statement->before || measure->side != SIDE_NONE;
    return !is_accounted_for || (is_surely_meant && !fits_another);
}

static bool warn_of_drift(const struct fit *fit, const struct statement *statement)
{
    struct fitting fitting = find_fitting(fit, statement);
    VEC_EACH (measure, &fit->measures) {
        if (!has_drifted(fit, statement, fitting, measure))
            continue;
        bool is_shared = fits_beside(fitting, SIDE_NONE) && !fits_beside(fitting, measure->side);
        const char *remedy = is_shared ? "the decoder needs a count of its own, such as "
                                         "num_decoder_layers, or as many layers as the encoder"
                                       : "change one of them";
        const char *message =
            arena_printf(&fit->plan->arena, "%s is %" PRIu64 ", but %s%s has %" PRIu64 " %s%s; %s",
                         statement->key, statement->after, measure->name,
                         measure->is_vocabulary ? "" : "*", measure->after,
                         measure->is_vocabulary ? "row" : "layer", plural(measure->after), remedy);
        return message && plan_warn(fit->plan, WARNING_CONFIG, fit->shown_as, "%s", message);
    }
    return true;
}

static bool read_statements(struct fit *fit, struct companions *companions)
{
    char path[PATH_MAX], real[PATH_MAX];
    struct companion found;
    if (!path_format(path, "%s" CONFIG_FILE, fit->prefix) ||
        !companion_find(companions, path, &found) || !companion_path(companions, path, real))
        return false;
    const struct planned_file *edited = plan_find_file(fit->plan, path);
    if (found.fate != FATE_CARRIED || !S_ISREG(found.status.st_mode) || (edited && !edited->bytes))
        return true;
    if (!(fit->shown_as = arena_printf(&fit->plan->arena, COMPANIONS_FOLDER "/%s", path)))
        return false;
    struct buf texts[2] = {0};
    bool ok = io_slurp(real, CONFIG_LIMIT, &texts[0]) && buf_ok(&texts[0]);
    if (ok && !edited)
        buf_add(&texts[1], texts[0].data, texts[0].length);
    ok = ok && (edited ? read_companion_text(edited->bytes, &texts[1]) : buf_ok(&texts[1]));
    ok = ok && find_statements(fit, texts);
    buf_free(&texts[0]);
    buf_free(&texts[1]);
    /* A config that cannot be read must not keep the weights from being saved. */
    return ok || last_error()->code != ENOMEM;
}

static bool review_config(struct plan *plan, struct companions *companions,
                          const struct stacks *stacks, const char *prefix)
{
    struct fit fit = {plan, prefix};
    bool ok = read_statements(&fit, companions);
    ok = ok && (!fit.statements.count || find_measures(&fit, stacks));
    find_own_counts(&fit);
    VEC_EACH (statement, &fit.statements)
        ok = ok && warn_of_drift(&fit, statement);
    free(fit.measures.items);
    free(fit.statements.items);
    return ok;
}

static bool warn_of_gap(struct plan *plan, const struct stacks *stacks, const struct stack *stack)
{
    if (!stack->before.count || stack_has_gap(stack->before) || !stack->after.count)
        return true;
    uint64_t missing = stack->before.lowest;
    while (stacks_have_layer(stacks, stack, missing))
        missing++;
    if (missing > stack->after.highest)
        return true;
    const char *path = arena_printf(&plan->arena, "%s%" PRIu64, stack->prefix, missing);
    const char *message = arena_printf(
        &plan->arena,
        "this layer is missing, though they go on to %" PRIu64
        "; a loader would fill the gap with random weights, so renumber the later ones",
        stack->after.highest);
    return path && message && plan_warn(plan, WARNING_CONFIG, path, "%s", message);
}

/* A cast, or a change of values, leaves all that is counted here as it was. */
static bool changes_counts(const struct plan *plan)
{
    VEC_EACH (tensor, &plan->tensors) {
        if (!tensor->was || planned_is_renamed(tensor) || !tensor->spec)
            return true;
        const struct spec *was = &tensor->was->spec;
        if (was->rank && tensor->spec->rank && was->shape[0] != tensor->spec->shape[0])
            return true;
    }
    return plan->removed.count || plan->files.count;
}

bool review_config_fit(struct review *review)
{
    struct plan *plan = &review->plan;
    struct companions *companions = &review->companions;
    CLEANUP(stacks_free) struct stacks stacks = {0};
    if (!changes_counts(plan))
        return true;
    if (!stacks_find(&stacks, plan))
        return false;
    /* An adapter's layers keep the numbers of those that they change. */
    bool may_have_gaps = source_looks_like_adapter(plan->source);
    VEC_EACH (stack, &stacks.list)
        if (!may_have_gaps && !warn_of_gap(plan, &stacks, stack))
            return false;
    for (size_t i = 0; i < component_count(plan->source); i++)
        if (!review_config(plan, companions, &stacks, component_at(plan->source, i).prefix))
            return false;
    return true;
}
