#include "cli/values.h"

#include <strings.h>

#include "base/text.h"
#include "quant/dequantise.h"

static bool read_true(struct invocation *invocation, void *field, const char *text)
{
    *(bool *)field = true;
    return true;
}

static bool read_false(struct invocation *invocation, void *field, const char *text)
{
    *(bool *)field = false;
    return true;
}

static bool read_text(struct invocation *invocation, void *field, const char *text)
{
    const char **value = field;
    if (*value && !str_eq(*value, text))
        return FAIL(EINVAL, "it is given twice, as \"%s\" and as \"%s\"", *value, text);
    *value = text;
    return true;
}

static bool read_texts(struct invocation *invocation, void *field, const char *text)
{
    return VEC_PUSH((string_list *)field, text);
}

static bool read_switch(struct invocation *invocation, void *field, const char *text)
{
    return VEC_PUSH((string_list *)field, "");
}

/* The shell leaves a ~ after = alone. */
static bool read_path(struct invocation *invocation, void *field, const char *text)
{
    const char *home = getenv("HOME");
    if (home && starts_with(text, "~/"))
        text = arena_printf(&invocation->arena, "%s%s", home, text + 1);
    if (!text)
        return false;
    return read_text(invocation, field, text);
}

/* 5G and 5GB are powers of ten, as for transformers; 5Gi and 5GiB are powers of two. */
static bool parse_size(uint64_t *size, const char *text, bool may_be_zero)
{
    static const char prefixes[] = "kmgt";
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double amount = strtod(text, &end);
    const char *unit = text + digits + strspn(text + digits, " ");
    const char *prefix = *unit ? strchr(prefixes, *unit | 0x20) : NULL;
    unit += prefix != NULL;
    bool binary = prefix && (*unit | 0x20) == 'i';
    unit += binary;
    for (const char *power = prefixes; prefix && power <= prefix; power++)
        amount *= binary ? 1024 : 1000;
    bool in_range = (amount >= 1 && amount <= 1e18) || (may_be_zero && amount <= 0);
    if (!digits || end != text + digits || (*unit && strcasecmp(unit, "b") != 0) || !in_range)
        return FAIL(EINVAL, "\"%s\" is not a size such as 5G, 500M or 2GiB", text);
    *size = (uint64_t)(amount + 0.5);
    return true;
}

static bool read_size(struct invocation *invocation, void *field, const char *text)
{
    return parse_size(field, text, false);
}

static bool read_size_or_zero(struct invocation *invocation, void *field, const char *text)
{
    return parse_size(field, text, true);
}

static bool read_count(struct invocation *invocation, void *field, const char *text)
{
    return parse_u64(text, field) || FAIL(EINVAL, "\"%s\" is not a whole number from 0 up", text);
}

static bool read_number(uint64_t *number, const char *text, int base, uint64_t largest)
{
    char *end;
    *number = strtoull(text, &end, base);
    if (*end || end == text || strchr(text, '-') || *number > largest)
        return FAIL(EINVAL, "\"%s\" is not a valid number", text);
    return true;
}

static bool read_id(struct invocation *invocation, void *field, const char *text)
{
    return read_number(field, text, 10, UINT32_MAX - 1);
}

static bool read_umask(struct invocation *invocation, void *field, const char *text)
{
    return read_number(field, text, 8, 07777);
}

static bool read_dense_dtype(struct invocation *invocation, void *field, const char *text)
{
    const struct dtype **value = field;
    if (!text)
        return true;
    const struct dtype *dtype = dtype_find_loosely(text);
    if (!dtype || !is_dense_dtype(dtype))
        return FAIL(EINVAL, "\"%s\" is no dtype for a dense model; choose BF16, F16, F32 or F64",
                    text);
    if (*value && *value != dtype)
        return FAIL(EINVAL, "it is given twice, as %s and as %s", (*value)->name, dtype->name);
    *value = dtype;
    return true;
}

static bool read_warning_kinds(struct invocation *invocation, void *field, const char *text)
{
    return warning_set_parse(field, text);
}

const struct value_kind as_warning_kinds = {read_warning_kinds, TAKES_VALUE};
const struct value_kind as_dense_dtype = {read_dense_dtype, TAKES_ANYTHING};
const struct value_kind as_true = {read_true, TAKES_NOTHING};
const struct value_kind as_false = {read_false, TAKES_NOTHING};
const struct value_kind as_text = {read_text, TAKES_VALUE_OR_EMPTY};
const struct value_kind as_word = {read_text, TAKES_VALUE};
const struct value_kind as_path = {read_path, TAKES_VALUE};
const struct value_kind as_size = {read_size, TAKES_VALUE};
const struct value_kind as_size_or_zero = {read_size_or_zero, TAKES_VALUE};
const struct value_kind as_texts = {read_texts, TAKES_VALUE};
const struct value_kind as_switch = {read_switch, TAKES_NOTHING};
const struct value_kind as_count = {read_count, TAKES_VALUE};
const struct value_kind as_id = {read_id, TAKES_VALUE};
const struct value_kind as_umask = {read_umask, TAKES_VALUE};

bool setting_apply(struct setting setting, struct invocation *invocation, const char *text)
{
    const struct value_kind *kind = setting.kind;
    if (kind->takes == TAKES_NOTHING && text)
        return FAIL(EINVAL, "it takes no value");
    bool needs_text = kind->takes == TAKES_VALUE || kind->takes == TAKES_VALUE_OR_EMPTY;
    if ((needs_text && !text) || (kind->takes == TAKES_VALUE && !*text))
        return FAIL(EINVAL, "it needs a value");
    if (setting.mark)
        *(bool *)((char *)invocation + setting.mark) = true;
    return kind->read(invocation, (char *)invocation + setting.field, text);
}
