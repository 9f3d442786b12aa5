#include "format/gguf/key_types.h"

#include <fnmatch.h>

#include "base/text.h"
#include "model/typed.h"

/*
 * The keys of llama.cpp whose type a value could hide, such as a real number that is written as 1.
 * The first row that matches counts.
 */
static const struct {
    enum value_type type;
    const char *patterns[12];
} known_keys[] = {
    {VALUE_STRING,
     {"general.architecture", "general.type", "general.*name", "general.*version",
      "general.size_label", "general.finetune", "general.description", "general.license*",
      "tokenizer.chat_template*", "tokenizer.ggml.model", "tokenizer.ggml.pre"}},
    {VALUE_BOOL,
     {"tokenizer.ggml.add_*", "tokenizer.ggml.remove_extra_whitespaces", "*.attention.causal",
      "*.rope.scaling.finetuned", "*.expert_weights_norm", "*.use_parallel_residual"}},
    {VALUE_U8, {"tokenizer.ggml.precompiled_charsmap"}},
    {VALUE_U16, {"split.no", "split.count"}},
    {VALUE_I32,
     {"split.tensors.count", "general.sampling.top_k", "general.sampling.penalty_last_n",
      "general.sampling.mirostat", "tokenizer.ggml.token_type"}},
    {VALUE_F32,
     {"*_epsilon", "*[._]scale", "*_softcapping", "*.rope.freq_base*", "*.rope.scaling.*factor",
      "*.rope.scaling.yarn_*", "*.rope.scaling.alpha", "*.max_alibi_bias", "*clamp_*", "xielu.*"}},
    {VALUE_F32,
     {"general.sampling.*_[pte]*", "general.sampling.temp", "general.sampling.penalty_repeat",
      "tokenizer.ggml.scores", "adapter.lora.alpha", "clip.vision.image_mean",
      "clip.vision.image_std"}},
};

/* These hold one u32, unless they hold a list. */
static const char *const count_keys[] = {
    "general.alignment",  "general.file_type",    "general.quantization_version",
    "*.block_count",      "*.expert*_count",      "*.head_count*",
    "*.embedding_length", "*[._]context_length",  "*.vocab_size",
    "*_token_id",         "*feed_forward_length", "*.sliding_window",
    "*.pooling_type",     "*.dimension_count",    NULL};

static bool matches(const char *key, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, key, 0) == 0)
            return true;
    return false;
}

static enum value_type type_by_name(const char *key, bool is_list)
{
    if (!is_list && matches(key, count_keys))
        return VALUE_U32;
    for (size_t i = 0; i < COUNT_OF(known_keys); i++)
        if (matches(key, known_keys[i].patterns))
            return known_keys[i].type;
    return VALUE_UNTYPED;
}

static bool is_real(struct json_span number)
{
    return strspn(number.at, "-0123456789") < number.length;
}

/* Integers get the narrowest type of 32 or 64 bits. As in gguf-py, a list is signed if it can. */
static enum value_type type_by_value(const struct pair *pair)
{
    if (pair->type == METADATA_TEXT)
        return VALUE_STRING;
    bool is_list = pair->type == METADATA_LIST, has_negative = false;
    uint64_t largest = 0;
    struct json json = value_open(pair);
    struct json_span value;
    for (bool more = !is_list || (json_enter(&json, '[') && json_element(&json));
         more && json_skip(&json, &value); more = is_list && json_element(&json)) {
        if (*value.at == 't' || *value.at == 'f')
            return VALUE_BOOL;
        if (strchr("\"{[n", *value.at))
            return VALUE_STRING;
        if (is_real(value))
            return VALUE_F32;
        bool is_negative = *value.at == '-';
        uint64_t magnitude = strtoull(value.at + is_negative, NULL, 10);
        has_negative |= is_negative;
        largest = max_u64(largest, magnitude - (is_negative && magnitude));
    }
    if (has_negative)
        return largest <= INT32_MAX ? VALUE_I32 : VALUE_I64;
    return is_list && largest <= INT32_MAX ? VALUE_I32
           : largest <= UINT32_MAX         ? VALUE_U32
                                           : VALUE_U64;
}

static enum value_type type_of(const struct pair *pair)
{
    return pair->type == METADATA_TEXT ? VALUE_STRING : pair->exact;
}

static enum value_type usual_type(const struct pair *pair, const struct pair *before)
{
    enum value_type type =
        before ? type_of(before) : type_by_name(pair->key, pair->type == METADATA_LIST);
    return type ? type : type_by_value(pair);
}

static bool changes_form(const struct pair *pair, const struct pair *before)
{
    return before && (pair->type == METADATA_LIST) != (before->type == METADATA_LIST);
}

bool gguf_must_name_type(const struct pair *pair, const struct pair *before)
{
    return changes_form(pair, before) || type_of(pair) != usual_type(pair, before);
}

bool gguf_holds_string(const char *key, const struct pair *before)
{
    if (before)
        return before->type != METADATA_LIST && type_of(before) == VALUE_STRING;
    return type_by_name(key, false) == VALUE_STRING && !str_eq(key, "tokenizer.chat_templates");
}

static bool find_named_type(struct json json, struct json_span *name, struct json_span *value)
{
    struct json_span key, member;
    size_t members = 0;
    *name = *value = (struct json_span){0};
    json.takes_nonfinite = true;
    if (json_peek(&json) != '{')
        return false;
    for (json_enter(&json, '{'); json_member(&json, &key) && json_skip(&json, &member); members++) {
        if (json_is(key, "type") && *member.at == '"')
            *name = member;
        else if (json_is(key, "value"))
            *value = member;
    }
    return members == 2 && name->at && value->at;
}

bool gguf_names_type(struct json_span value)
{
    struct json_span name, inner;
    return find_named_type(json_open(value.at, value.length), &name, &inner);
}

/* Takes the value out of one that names its type. Any other pair stays as it is. */
static bool unwrap(struct pair *pair, enum value_type *type, struct arena *arena)
{
    struct json_span name, value;
    if (pair->type != METADATA_OTHER || !find_named_type(value_open(pair), &name, &value))
        return true;
    for (*type = VALUE_U8; *type < VALUE_TYPES; ++*type)
        if (*type != VALUE_LIST && json_is(name, value_type_name(*type)))
            return pair_of_json(pair, pair->key, value, arena);
    return FAIL(EINVAL,
                "there is no type %.*s; name one of u8, i8, u16, i16, u32, i32, u64, i64, f32, "
                "f64, bool and string",
                (int)min_u64(name.length, 40), name.at);
}

static bool respell_list(struct pair *pair, enum value_type type, struct arena *arena)
{
    CLEANUP(value_list_free) struct value_list list = {type};
    AUTO_BUF struct buf bytes = {0};
    struct json json = value_open(pair);
    size_t position = 0;
    for (json_enter(&json, '['); json_element(&json); position++) {
        buf_truncate(&bytes, 0);
        if (!value_parse(&json, type, &bytes))
            return FAIL_IN("element %zu", position);
        list_add(&list, bytes.data, bytes.length);
    }
    return !json.failed && pair_of_list(pair, pair->key, &list, arena);
}

static bool respell(struct pair *pair, enum value_type type, struct arena *arena)
{
    if (pair->type == METADATA_LIST)
        return respell_list(pair, type, arena);
    AUTO_BUF struct buf quoted = {0}, bytes = {0};
    if (pair->type == METADATA_TEXT && type == VALUE_STRING && utf8_valid(pair->value))
        return true;
    if (pair->type == METADATA_TEXT)
        buf_value(&quoted, VALUE_STRING, pair->value, strlen(pair->value));
    else
        buf_str(&quoted, pair->value);
    if (!buf_ok(&quoted))
        return false;
    struct json json = value_open(&(struct pair){pair->key, quoted.data, METADATA_OTHER});
    return value_parse(&json, type, &bytes) &&
           pair_of_value(pair, pair->key, type, bytes.data, bytes.length, arena);
}

static bool give_type(struct pair *pair, const struct pair *before, struct arena *arena)
{
    enum value_type named = VALUE_UNTYPED;
    if (!unwrap(pair, &named, arena))
        return false;
    if (!named && changes_form(pair, before))
        return FAIL(EINVAL, "it holds %s %s", before->type == METADATA_LIST ? "a list of" : "one",
                    value_type_name(type_of(before)));
    if (!respell(pair, named ? named : usual_type(pair, before), arena))
        return false;
    pair->names_type = named && gguf_must_name_type(pair, before);
    return true;
}

bool gguf_give_type(struct pair *pair, const struct pair *before, struct arena *arena)
{
    /* This spares a vocabulary that has not been touched. */
    if (before && pair->type == before->type && str_eq(pair->value, before->value)) {
        *pair = *before;
        return true;
    }
    if (give_type(pair, before, arena))
        return true;
    if (last_error()->code == EINVAL)
        error_append("to give it another type, write {\"type\": TYPE, \"value\": VALUE}");
    return FAIL_IN("the key \"%.200s\"", pair->key);
}
