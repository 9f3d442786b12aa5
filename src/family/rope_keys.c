/* Rotary embeddings in GGUF: keys, and tensors that divide the frequencies. */
#include <math.h>

#include "family/keys.h"
#include "family/operand.h"
#include "family/rope.h"
#include "model/typed.h"

/* Llama 3's four numbers, which its divisors do not always tell. No other program reads it. */
#define LLAMA3_KEY "stfs.rope.llama3"

static bool write_scaling(const struct rope *rope, struct model *gguf)
{
    const char *type = key_name(gguf, "rope.scaling.type");
    if (!type || !metadata_set(&gguf->metadata, type, rope_kind_names[rope->kind]))
        return false;
    if (rope->kind != ROPE_LONG && !key_set_real(gguf, "rope.scaling.factor", rope->factor))
        return false;
    if (rope->attention != 1 && !key_set_real(gguf, "rope.scaling.attn_factor", rope->attention))
        return false;
    const char *truncate = key_name(gguf, "rope.scaling.yarn_truncate");
    if (!truncate || (rope->is_untruncated && !metadata_set_bool(&gguf->metadata, truncate, false)))
        return false;
    return rope->kind == ROPE_LINEAR || key_set_count(gguf, "rope.scaling.original_context_length",
                                                      (uint64_t)rope->original_context);
}

static bool write_sections(const struct rope *rope, struct model *gguf)
{
    const char *name = key_name(gguf, "rope.dimension_sections");
    struct value_list list = {VALUE_I32};
    for (size_t i = 0; name && i < COUNT_OF(rope->sections); i++)
        list_add_integer(&list, rope->sections[i]);
    return name && metadata_set_list(&gguf->metadata, name, &list, &gguf->arena);
}

static bool write_llama3(const struct rope *rope, struct model *gguf)
{
    const double numbers[] = {rope->factor, rope->slow, rope->fast, rope->original_context};
    struct value_list list = {VALUE_F32};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        list_add_f32(&list, (float)numbers[i]);
    return metadata_set_list(&gguf->metadata, LLAMA3_KEY, &list, &gguf->arena);
}

bool rope_write_keys(const struct hparams *hp, struct model *gguf)
{
    const struct rope *rope = &hp->rope;
    if (!hp->family->ropes)
        return true;
    if (!key_set_real(gguf, "rope.freq_base", rope->theta) ||
        !key_set_count(gguf, "rope.dimension_count", rope->size))
        return false;
    bool has_local_rope = hp->family->local_type && hparam(hp, HP_WINDOW);
    if (has_local_rope && !key_set_real(gguf, "rope.freq_base_swa", rope->local_theta))
        return false;
    if (rope->sections[0] && !write_sections(rope, gguf))
        return false;
    if (rope->kind == ROPE_LLAMA3)
        return write_llama3(rope, gguf);
    return rope->kind == ROPE_PLAIN || rope->kind == ROPE_PROPORTIONAL || write_scaling(rope, gguf);
}

static bool read_divisors(struct hparams *hp, const struct model *gguf, const char *name,
                          size_t list)
{
    const struct tensor *tensor = model_find(gguf, name);
    size_t count = hp->rope.size / 2;
    if (!tensor)
        return true;
    if (spec_count(&tensor->spec) != count)
        return FAIL(EINVAL, "%s should have %zu values", name, count);
    AUTO_OPERAND struct operand values = {0};
    float *divisors = hp->rope.divisors[list] = arena_alloc(&hp->arena, count * sizeof(float));
    if (!divisors || !operand_of_tensor(&values, tensor) ||
        !operand_recode(&values, &dtypes[DTYPE_F32], name))
        return false;
    AUTO_HELD struct expr *held = expr_hold(values.expr);
    return expr_read(held, divisors, count * sizeof(float), 0);
}

/* Makes it Llama 3's with these numbers, if they give its divisors. */
static bool try_llama3(struct rope *rope, const double numbers[static 4], float *room)
{
    struct rope tried = *rope;
    tried.kind = ROPE_LLAMA3;
    tried.factor = numbers[0];
    tried.slow = numbers[1];
    tried.fast = numbers[2];
    tried.original_context = numbers[3];
    llama3_divisors(&tried, room);
    for (uint64_t i = 0; i < rope->size / 2; i++)
        if (!(fabsf(room[i] / rope->divisors[0][i] - 1) < 1e-5F))
            return false;
    *rope = tried;
    return true;
}

/* Any divisors at all are those of a LongRoPE whose two lists agree. */
static bool explain_divisors(struct hparams *hp, const struct metadata *keys)
{
    struct rope *rope = &hp->rope;
    const struct pair *noted = metadata_find(keys, LLAMA3_KEY);
    float *room = arena_alloc(&hp->arena, rope->size / 2 * sizeof *room);
    double numbers[4];
    if (!room)
        return false;
    for (size_t i = 0; noted && i < COUNT_OF(numbers); i++)
        numbers[i] = pair_in_layer(noted, i);
    if (noted && try_llama3(rope, numbers, room))
        return true;
    for (uint64_t length = 1 << 20; length > 1; length /= 2) {
        double usual[] = {rope->divisors[0][rope->size / 2 - 1], 1, 4, (double)length};
        if (try_llama3(rope, usual, room))
            return true;
    }
    rope->kind = ROPE_LONG;
    return true;
}

static bool read_kind(struct hparams *hp, const struct model *gguf)
{
    struct rope *rope = &hp->rope;
    const struct pair *type = key_find(&gguf->metadata, "rope.scaling.type");
    const char *name = type ? type->value : "linear";
    if (rope->factor == 0 || str_eq(name, "none"))
        rope->factor = 1;
    if (!str_eq(name, "none") && !str_eq(name, "linear") && !str_eq(name, "yarn") &&
        !str_eq(name, "longrope"))
        return FAIL(EINVAL, "stfs does not know the rope scaling \"%.50s\"", name);
    rope->kind = rope->factor == 1 ? ROPE_PLAIN : str_eq(name, "yarn") ? ROPE_YARN : ROPE_LINEAR;
    if (!read_divisors(hp, gguf, "rope_factors_short.weight", 1) ||
        !read_divisors(hp, gguf, rope_tensor_name(rope, 0), 0))
        return false;
    if (!rope_check_numbers(hp))
        return false;
    if (!rope->divisors[0])
        return true;
    if (rope->kind != ROPE_PLAIN)
        return FAIL(EINVAL, "it scales its rotary embedding in two ways at once");
    if (rope->divisors[1]) {
        rope->kind = ROPE_LONG;
        rope->factor = hp->values[HP_CONTEXT] / rope->original_context;
        return true;
    }
    if (!(hp->family->ropes & 1 << ROPE_PROPORTIONAL))
        return explain_divisors(hp, &gguf->metadata);
    rope->kind = ROPE_PROPORTIONAL;
    const float *divisors = rope->divisors[0];
    for (uint64_t i = 0; i < rope->size / 2; i++)
        if (divisors[i] < 1e20F && !(divisors[i] == 1 && (!i || divisors[i - 1] == 1)))
            return FAIL(EINVAL, "transformers has no rotary embedding like its rope_freqs.weight");
    return true;
}

bool rope_read_gguf(struct hparams *hp, const struct model *gguf)
{
    const struct metadata *keys = &gguf->metadata;
    struct rope *rope = &hp->rope;
    unsigned traits = hp->family->traits;
    if (!hp->family->ropes)
        return true;
    double head = (double)rope_head(hp), theta = key_number(keys, "rope.freq_base", 10000);
    double size =
        traits & TRAIT_PARTIAL_ROPE ? key_number(keys, "rope.dimension_count", head) : head;
    if (!(size >= 2 && size <= head && fmod(size, 2) == 0))
        return FAIL(EINVAL, "it rotates %g values of a head of %g", size, head);
    *rope = (struct rope){
        .theta = theta,
        .local_theta =
            traits & TRAIT_TWO_ROPES ? key_number(keys, "rope.freq_base_swa", 1e4) : theta,
        .size = (uint64_t)size,
        .factor = key_number(keys, "rope.scaling.factor", 1),
        .original_context =
            key_number(keys, "rope.scaling.original_context_length", hp->values[HP_CONTEXT]),
        .attention = key_number(keys, "rope.scaling.attn_factor", 1),
        .fast = key_number(keys, "rope.scaling.yarn_beta_fast", 32),
        .slow = key_number(keys, "rope.scaling.yarn_beta_slow", 1),
        .is_untruncated = key_number(keys, "rope.scaling.yarn_truncate", 1) == 0,
    };
    for (size_t i = 0; traits & TRAIT_ROPE_SECTIONS && i < 3; i++) {
        double section = key_in_layer(keys, "rope.dimension_sections", i, 0);
        if (!(section >= 1 && section <= UINT16_MAX))
            return FAIL(EINVAL, "its rope.dimension_sections are missing or out of range");
        rope->sections[i] = (uint32_t)section;
    }
    /* Other writers note transformers' own factor, although llama.cpp does not read it. */
    double usual = yarn_scale(rope->factor, 1);
    rope->attention *= key_number(keys, "rope.scaling.yarn_attn_factor", usual) / usual;
    if (!read_kind(hp, gguf) || !rope_check_numbers(hp))
        return false;
    bool has_attention = rope->kind == ROPE_YARN || rope->kind == ROPE_LONG;
    return (hp->family->ropes & 1 << rope->kind && (has_attention || rope->attention == 1)) ||
           FAIL(EINVAL, "transformers has no such rope scaling for this architecture");
}
