/* The ways of cutting a text into words that llama.cpp has, as tokenizer.json writes them. */
#include "base/text.h"
#include "vocab/internal.h"

#define CLITIC "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define MARKS "| ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define WORDS_AND(numbers) CLITIC "|" LEAD "\\p{L}+|" numbers MARKS "[\\r\\n]*" SPACES
#define CASED_WORDS(end) LEAD UPPER "*" LOWER "+" end "|" LEAD UPPER "+" LOWER "*" end

const char gpt2_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static const struct splitting splittings[] = {
    {"gpt-2 phi-2 mpt olmo jais gigachat mellum exaone4 trillion granite-docling", {gpt2_pattern}},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b", {"\\p{N}", gpt2_pattern}},
    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 pixtral lfm2", {WORDS_AND("\\p{N}{1,3}")}, true},
    {"dbrx smaug-bpe glm4 chatglm-bpe", {WORDS_AND("\\p{N}{1,3}")}},
    {"qwen2 deepseek-r1-qwen megrez stablelm2 hunyuan grok-2", {WORDS_AND("\\p{N}")}},
    {"qwen35",
     {CLITIC "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPACES}},
    {"seed-coder", {CLITIC "|" LEAD "\\p{L}+|\\p{N}{1}| ?[^\\s\\p{L}\\p{N}\\r\\n]+" SPACES}},
    {"tekken", {CASED_WORDS("") "|\\p{N}" MARKS "[\\r\\n/]*" SPACES}, true},
    {"gpt-4o llama4 minimax-m2",
     {CASED_WORDS(CLITIC "?") "|\\p{N}{1,3}" MARKS "[\\r\\n/]*" SPACES}},
    {"deepseek-v3 hunyuan-dense",
     {"\\p{N}{1,3}", "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+",
      "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?"
      "[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*" SPACES}},
    {"deepseek-coder",
     {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+",
      "\\p{N}"}},
};

static bool have_same_patterns(const struct splitting *a, const struct splitting *b)
{
    for (size_t i = 0; i < MOST_SPLITS && (a->patterns[i] || b->patterns[i]); i++)
        if (!a->patterns[i] || !b->patterns[i] || !str_eq(a->patterns[i], b->patterns[i]))
            return false;
    return true;
}

const struct splitting *splitting_like(const struct splitting *wanted)
{
    const struct splitting *found = NULL;
    for (const struct splitting *row = splittings; row < splittings + COUNT_OF(splittings); row++)
        if (have_same_patterns(row, wanted) &&
            (!found || row->ignores_merges == wanted->ignores_merges))
            found = row;
    return found;
}

const struct splitting *splitting_named(const char *name)
{
    for (const struct splitting *row = splittings; row < splittings + COUNT_OF(splittings); row++)
        if (has_word(row->names, name))
            return row;
    return NULL;
}
