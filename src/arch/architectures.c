#include "arch/architectures.h"

#include "arch/keys.h"

#define ANY_EXPERT "*.[0-9]*.*expert*.[0-9]*"
#define ANY_OF_MOE "*.[0-9]*moe.*.[0-9]*"
#define GATE "*.mlp.gate_proj.weight"

static const struct fusion llama4_fusions[] = {
    {"gate_up_proj", {"gate_proj", "up_proj"}, 2},
    {"down_proj", {"down_proj"}, 1},
    {NULL},
};

/* Most architectures need no row. */
static const struct architecture architectures[] = {
    {"clvp", .layers = LAYERS_CONV1D},
    {"clvp_decoder", .layers = LAYERS_CONV1D},
    {"dbrx", .pieces = ANY_EXPERT},
    {"decision_transformer", .layers = LAYERS_CONV1D},
    {"dia", .pieces = GATE},
    {"diffusion_gemma", .pieces = ANY_EXPERT},
    {"exaone", .layers = LAYERS_LINEAR},
    {"gemma2", .period = 2},
    {"gemma4", .pieces = ANY_EXPERT},
    {"gemma4_text", .pieces = ANY_EXPERT},
    {"glm", .pieces = GATE},
    {"glm4", .pieces = GATE},
    {"gpt-sw3", .layers = LAYERS_CONV1D},
    {"gpt2", .layers = LAYERS_CONV1D},
    {"gpt_bigcode", .layers = LAYERS_LINEAR},
    {"gpt_neo", .layers = LAYERS_LINEAR},
    {"gpt_oss", .pieces = ANY_EXPERT},
    {"granitemoe", .pieces = ANY_OF_MOE},
    {"granitemoehybrid", .pieces = ANY_OF_MOE},
    {"granitemoeshared", .pieces = ANY_OF_MOE},
    {"imagegpt", .layers = LAYERS_CONV1D},
    {"llama4", .fusions = llama4_fusions},
    {"llama4_text", .fusions = llama4_fusions},
    {"mixtral", .pieces = "*.experts.*.gate_proj.weight"},
    {"openai-gpt", .layers = LAYERS_CONV1D},
    {"phi3", .pieces = GATE},
    {"qwen", .layers = LAYERS_LINEAR},
    {"qwen3_vl_moe", .pieces = ANY_EXPERT},
    {NULL},
};

const struct architecture *architecture_named(const char *type)
{
    const struct architecture *row = architectures;
    while (row->type && !(type && str_eq(row->type, type)))
        row++;
    return row;
}

const struct architecture *architecture_of(const struct settings *config)
{
    const struct architecture *row = architectures;
    while (row->type && !settings_is(config, TYPE_KEY, row->type))
        row++;
    return row;
}
