/* Rotary embeddings in config.json, in the spellings of transformers 4 and 5. */
#include <math.h>

#include "family/elementary.h"
#include "family/rope.h"

#define ORIGINAL "original_max_position_embeddings"
#define FRACTION "partial_rotary_factor"
/* A frequency that is divided by this stands still. */
#define UNROTATED 1e30f

static const char *const list_names[] = {"long_factor", "short_factor"};

static bool read_kind(struct hparams *hp, struct config_reader *own)
{
    struct json_span old = config_take(own, "type"), name = config_take(own, "rope_type");
    name = name.at ? name : old.at ? old : span_of_text("\"default\"");
    for (enum rope_kind kind = 0; *name.at == '"' && kind < ROPE_KINDS; kind++) {
        /* Phi-3 once had other names for it. */
        bool is_renamed = kind == ROPE_LONG && str_eq(hp->family->architecture, "phi3") &&
                          (json_is(name, "su") || json_is(name, "yarn"));
        hp->rope.kind = kind;
        if (hp->family->ropes & 1 << kind && (is_renamed || json_is(name, rope_kind_names[kind])))
            return true;
    }
    return FAIL(EINVAL, "llama.cpp has no \"rope_type\" %.*s for this architecture",
                (int)min_u64(name.length, 100), name.at);
}

static float *new_divisors(struct hparams *hp, size_t list)
{
    return hp->rope.divisors[list] = arena_alloc(&hp->arena, hp->rope.size / 2 * sizeof(float));
}

static void read_yarn(struct rope *rope, struct config_reader *own)
{
    double slope = config_number(own, "mscale", 0), base = config_number(own, "mscale_all_dim", 0);
    double usual = yarn_scale(rope->factor, 1), wanted = usual;
    if (slope != 0 && base != 0)
        wanted = yarn_scale(rope->factor, slope) / yarn_scale(rope->factor, base);
    rope->attention = config_number(own, "attention_factor", wanted) / usual;
    rope->fast = config_number(own, "beta_fast", rope->fast);
    rope->slow = config_number(own, "beta_slow", rope->slow);
    rope->is_untruncated = !config_switch(own, "truncate", true);
}

static bool read_long(struct hparams *hp, struct config_reader *own)
{
    struct rope *rope = &hp->rope;
    double *numbers = arena_alloc(&hp->arena, rope->size / 2 * sizeof *numbers);
    for (size_t list = 0; list < COUNT_OF(list_names); list++) {
        if (!numbers || !new_divisors(hp, list))
            return false;
        if (!config_numbers(own, list_names[list], numbers, rope->size / 2))
            return config_fail(own, "it has no \"%s\"", list_names[list]);
        for (uint64_t i = 0; i < rope->size / 2; i++)
            rope->divisors[list][i] = (float)numbers[i];
    }
    double growth =
        portable(OP_LOG, fmax(rope->factor, 1)) / portable(OP_LOG, rope->original_context);
    rope->attention = config_number(own, "attention_factor", sqrt(1 + growth));
    return true;
}

static bool read_scaling(struct hparams *hp, struct config_reader *own, double fraction)
{
    struct rope *rope = &hp->rope;
    bool has_usual = rope->kind == ROPE_YARN || rope->kind == ROPE_LONG;
    double usual = has_usual ? hp->values[HP_CONTEXT] / rope->original_context : 0;
    if (rope->kind != ROPE_PLAIN && rope->kind != ROPE_PROPORTIONAL)
        rope->factor = config_number(own, "factor", usual);
    switch (rope->kind) {
    case ROPE_YARN:
        read_yarn(rope, own);
        return true;
    case ROPE_LONG:
        return read_long(hp, own);
    case ROPE_LLAMA3:
        rope->slow = config_number(own, "low_freq_factor", 0);
        rope->fast = config_number(own, "high_freq_factor", 0);
        if (!rope_check_numbers(hp) || !new_divisors(hp, 0))
            return false;
        llama3_divisors(rope, rope->divisors[0]);
        return true;
    case ROPE_PROPORTIONAL:
        if (!new_divisors(hp, 0))
            return false;
        for (uint64_t i = 0; i < rope->size / 2; i++)
            rope->divisors[0][i] =
                (double)(2 * i + 2) <= fraction * (double)rope->size ? 1 : UNROTATED;
        return true;
    default:
        return true;
    }
}

static void read_sections(struct rope *rope, struct config_reader *own)
{
    double sections[] = {11, 11, 10};
    config_numbers(own, "mrope_section", sections, COUNT_OF(sections));
    config_take(own, "mrope_interleaved"); /* transformers always interleaves them */
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (sections[i] >= 1 && sections[i] <= UINT16_MAX)
            rope->sections[i] = (uint32_t)sections[i];
        else
            config_fail(own, "\"mrope_section\" is out of range");
    }
}

/* The object's members count before the config's own, but for the original length. */
static bool read_object(struct hparams *hp, struct config_reader *config, struct json_span object)
{
    AUTO_CONFIG_READER struct config_reader own = {0};
    struct rope *rope = &hp->rope;
    unsigned traits = hp->family->traits;
    if (!settings_read(&own.own, object) || !read_kind(hp, &own))
        return false;
    rope->theta = config_number(&own, "rope_theta", config_number(config, "rope_theta", 10000));
    rope->original_context =
        config_number(config, ORIGINAL, config_number(&own, ORIGINAL, hp->values[HP_CONTEXT]));
    if (!(traits & TRAIT_TWO_ROPES))
        rope->local_theta = rope->theta;
    double fraction = config_number(&own, FRACTION, config_number(config, FRACTION, 1));
    bool may_be_partial = traits & TRAIT_PARTIAL_ROPE || rope->kind == ROPE_PROPORTIONAL;
    if (!(fraction == 1 || (may_be_partial && fraction > 0 && fraction < 1)))
        return FAIL(EINVAL, "llama.cpp cannot follow its \"" FRACTION "\" of %g", fraction);
    rope->size = (uint64_t)((double)rope_head(hp) * (traits & TRAIT_PARTIAL_ROPE ? fraction : 1));
    if (!rope->size || rope->size % 2)
        return FAIL(EINVAL, "it rotates %" PRIu64 " values of a head, which make no pairs",
                    rope->size);
    if (traits & TRAIT_ROPE_SECTIONS)
        read_sections(rope, &own);
    return read_scaling(hp, &own, fraction) && config_finish(&own, "finetuned");
}

static bool read_local(struct rope *rope, struct config_reader *config, struct json_span object)
{
    AUTO_CONFIG_READER struct config_reader own = {0};
    if (!settings_read(&own.own, object))
        return false;
    rope->local_theta =
        config_number(&own, "rope_theta", config_number(config, "rope_local_base_freq", 10000));
    return config_finish(&own, settings_is(&own.own, "rope_type", "default") ? "rope_type" : "");
}

static void put_real(struct buf *config, const char *key, double value)
{
    buf_printf(config, ", \"%s\": ", key);
    buf_config_real(config, value);
}

static void put_divisors(struct buf *config, const struct rope *rope, size_t list)
{
    const float *divisors = rope->divisors[rope->divisors[list] ? list : 0];
    assert(divisors);
    buf_printf(config, ", \"%s\": [", list_names[list]);
    for (uint64_t i = 0; i < rope->size / 2; i++) {
        buf_str(config, i ? ", " : "");
        buf_config_real(config, divisors[i]);
    }
    buf_char(config, ']');
}

/* The one that gives the size back, although transformers rounds down. */
static double fraction_of(const struct hparams *hp)
{
    const struct rope *rope = &hp->rope;
    double size = (double)rope->size, head = (double)rope_head(hp);
    for (uint64_t i = 0; rope->kind == ROPE_PROPORTIONAL && i < rope->size / 2; i++)
        size -= rope->divisors[0][i] == 1 ? 0 : 2;
    return size / head * head < size ? nextafter(size / head, 1) : size / head;
}

static void put_object(const struct hparams *hp, struct buf *config)
{
    const struct rope *rope = &hp->rope;
    enum rope_kind kind = rope->kind;
    buf_printf(config, "{\"rope_type\": \"%s\"", rope_kind_names[kind]);
    put_real(config, "rope_theta", rope->theta);
    if (kind != ROPE_PLAIN && kind != ROPE_PROPORTIONAL)
        put_real(config, "factor", rope->factor);
    if (kind == ROPE_YARN || kind == ROPE_LLAMA3 || kind == ROPE_LONG)
        buf_printf(config, ", \"" ORIGINAL "\": %.0f", rope->original_context);
    if (kind == ROPE_YARN || kind == ROPE_LLAMA3) {
        put_real(config, kind == ROPE_YARN ? "beta_fast" : "high_freq_factor", rope->fast);
        put_real(config, kind == ROPE_YARN ? "beta_slow" : "low_freq_factor", rope->slow);
    }
    if (kind == ROPE_YARN && rope->attention != 1)
        put_real(config, "attention_factor", rope->attention * yarn_scale(rope->factor, 1));
    if (kind == ROPE_YARN && rope->is_untruncated)
        buf_str(config, ", \"truncate\": false");
    if (kind == ROPE_LONG) {
        put_real(config, "attention_factor", rope->attention);
        put_divisors(config, rope, 0);
        put_divisors(config, rope, 1);
    }
    if (kind == ROPE_PROPORTIONAL || hp->family->traits & TRAIT_PARTIAL_ROPE)
        buf_printf(config, ", \"" FRACTION "\": %#.17g", fraction_of(hp));
    if (rope->sections[0])
        buf_printf(config, ", \"mrope_section\": [%u, %u, %u], \"mrope_interleaved\": true",
                   rope->sections[0], rope->sections[1], rope->sections[2]);
    buf_char(config, '}');
}

static struct json_span if_on(struct json_span value)
{
    return config_value_is_on(value) ? value : (struct json_span){0};
}

/* Some writers keep both spellings. */
static bool read_both(struct hparams *hp, struct config_reader *config, struct json_span old,
                      struct json_span new)
{
    const struct json_span objects[] = {old, new};
    const struct rope usual = hp->rope;
    AUTO_BUF struct buf first = {0}, second = {0};
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        hp->rope = usual;
        if (!read_object(hp, config, objects[i]) || !rope_check_numbers(hp))
            return false;
        put_object(hp, i ? &second : &first);
    }
    return buf_ok(&first) && buf_ok(&second) &&
           (str_eq(first.data, second.data) ||
            FAIL(EINVAL, "\"rope_scaling\" and \"rope_parameters\" differ, and so do loaders in "
                         "which they take; move the first into the second"));
}

static bool read_ropes(struct hparams *hp, struct config_reader *config)
{
    AUTO_CONFIG_READER struct config_reader nest = {0};
    struct json_span old = if_on(config_take(config, "rope_scaling"));
    struct json_span object = if_on(config_take(config, "rope_parameters"));
    if (hp->family->traits & TRAIT_TWO_ROPES) {
        if (!settings_read(&nest.own, object))
            return false;
        object = if_on(config_take(&nest, "full_attention"));
        if (!read_local(&hp->rope, config, if_on(config_take(&nest, "sliding_attention"))) ||
            !config_finish(&nest, ""))
            return false;
    }
    return old.at && settings_has(&config->own, "rope_parameters")
               ? read_both(hp, config, old, object)
               : read_object(hp, config, old.at ? old : object);
}

bool rope_read_config(struct hparams *hp, struct config_reader *config)
{
    if (!hp->family->ropes)
        return true;
    hp->rope = (struct rope){.factor = 1, .attention = 1, .fast = 32, .slow = 1};
    return (read_ropes(hp, config) && rope_check_numbers(hp)) || FAIL_IN("the rope settings");
}

static void put_top_real(struct buf *config, const char *key, double value)
{
    config_put_key(config, key);
    buf_config_real(config, value);
}

/* In the older spelling wherever there is one, since every release of transformers reads that. */
void rope_write_config(const struct hparams *hp, struct buf *config)
{
    const struct rope *rope = &hp->rope;
    if (!hp->family->ropes)
        return;
    if (rope->kind == ROPE_PROPORTIONAL) {
        config_put_key(config, "rope_parameters");
        buf_str(config, "{\"full_attention\": ");
        put_object(hp, config);
        buf_str(config, ", \"sliding_attention\": {\"rope_type\": \"default\"");
        put_real(config, "rope_theta", rope->local_theta);
        buf_str(config, "}}");
        return;
    }
    put_top_real(config, "rope_theta", rope->theta);
    if (hp->family->traits & TRAIT_TWO_ROPES)
        put_top_real(config, "rope_local_base_freq", rope->local_theta);
    if (rope->kind == ROPE_LONG)
        config_put_count(config, ORIGINAL, (uint64_t)rope->original_context);
    if (hp->family->traits & TRAIT_PARTIAL_ROPE) {
        config_put_key(config, FRACTION);
        buf_printf(config, "%#.17g", fraction_of(hp));
    }
    if (rope->kind != ROPE_PLAIN || rope->sections[0] ||
        strstr(hp->family->defaults, "rope_type")) {
        config_put_key(config, "rope_scaling");
        put_object(hp, config);
    }
}
