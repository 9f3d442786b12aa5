#include "format/gguf/numbering.h"

#include "base/text.h"
#include "format/gguf/settings.h"

#define PLAIN_MIXTURES                                                                           \
    "llama qwen2moe qwen3moe olmoe phimoe granitemoe granitehybrid deepseek glm4moe dots1 dbrx " \
    "gemma4 jamba bailingmoe bailingmoe2 hunyuan-moe ernie4_5-moe lfm2moe minimax-m2 "           \
    "nemotron_h_moe"

/* Some are left out on purpose, such as Gemma 3n, whose first 10 and first 20 layers differ. */
static const struct {
    const char *architectures;
    uint64_t period;
    bool needs_window, is_first;
    uint64_t least_layers, most_layers; /* of a telling depth */
} rows[] = {
    {PLAIN_MIXTURES},
    {"qwen qwen2 qwen2vl qwen3 gemma phi2 phi3 gpt2 gptneox falcon falcon-h1 mpt bloom bert "
     "nomic-bert starcoder starcoder2 stablelm internlm2 olmo chatglm glm4 granite deci nemotron "
     "nemotron_h exaone mamba mamba2 lfm2 mistral3 ernie4_5 hunyuan-dense seed_oss apertus arcee"},
    {"command-r", .least_layers = 64, .most_layers = UINT64_MAX},
    {"deepseek2", .least_layers = 26, .most_layers = 27},
    {"gpt-oss", 2},
    {"gemma2", 2, .least_layers = 46, .most_layers = 46},
    {"modern-bert", 3, true, true},
    {"llama4 smollm3 qwen3next qwen35 qwen35moe cohere2 afmoe exaone-moe", 4},
    {"olmo2", 4, true},
    {"exaone4", 4, true, .least_layers = 64, .most_layers = 64},
    {"smallthinker", 4, true, true},
    {"gemma-embedding", 6},
    {"gemma3", 6, true, .least_layers = 62, .most_layers = 62},
    {"plamo3", 8, true},
};

struct gguf_numbering gguf_numbering_of(const struct metadata *metadata)
{
    static const char *const keys[] = {"attention.sliding_window_pattern",
                                       "full_attention_interval"};
    struct gguf_numbering found = {0};
    uint64_t layers = gguf_setting_count(metadata, GGUF_LAYER_COUNT);
    bool has_window = gguf_setting_count(metadata, "attention.sliding_window");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (has_word(rows[i].architectures, gguf_architecture(metadata)))
            found = (struct gguf_numbering){
                true, has_window || !rows[i].needs_window ? rows[i].period : 0, rows[i].is_first,
                rows[i].least_layers <= layers && layers <= rows[i].most_layers};
    /* Converters write a list there too, but an architecture that has a period ignores that. */
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct pair *pair = gguf_setting(metadata, keys[i]);
        if (pair && pair->type == METADATA_NUMBER)
            found.period = gguf_setting_count(metadata, keys[i]);
    }
    return found;
}

bool gguf_numbers_are_alike(struct gguf_numbering numbering, uint64_t one, uint64_t other)
{
    uint64_t period = numbering.period, special = numbering.is_first ? 0 : period - 1;
    return !period || (one % period == special) == (other % period == special);
}

/* Llama 4 is not one of them: with 128 experts it leaves out a norm. */
bool gguf_takes_any_experts(const struct metadata *metadata)
{
    return has_word(PLAIN_MIXTURES " deepseek2 gpt-oss qwen3next qwen35moe qwen3vlmoe",
                    gguf_architecture(metadata));
}
