#include "cli/values.h"

#include <strings.h>

#include "base/pool.h"
#include "base/text.h"
#include "quant/dequantise.h"

static bool read_text(const char **value, const char *text)
{
    if (*value && !str_eq(*value, text))
        return FAIL(EINVAL, "it is given twice, as \"%s\" and as \"%s\"", *value, text);
    *value = text;
    return true;
}

/* The shell leaves a ~ after = alone. */
static bool read_path(const char **path, const char *text, struct arena *arena)
{
    const char *home = getenv("HOME");
    if (home && starts_with(text, "~/"))
        text = arena_printf(arena, "%s%s", home, text + 1);
    return text && read_text(path, text);
}

/* 5G and 5GB are powers of ten, as for transformers; 5Gi and 5GiB are powers of two. */
static bool read_size(uint64_t *size, const char *text, bool may_be_zero)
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

static bool read_number(uint64_t *number, const char *text, int base, uint64_t largest)
{
    char *end;
    *number = strtoull(text, &end, base);
    if (*end || end == text || strchr(text, '-') || *number > largest)
        return FAIL(EINVAL, "\"%s\" is not a valid number", text);
    return true;
}

static bool read_threads(uint64_t *count, const char *text)
{
    if (!parse_u64(text, count) || !*count || *count > POOL_THREADS_MAX)
        return FAIL(EINVAL, "\"%s\" is not a whole number from 1 to %d", text, POOL_THREADS_MAX);
    pool_set_threads((unsigned)*count);
    return true;
}

static bool read_dense_dtype(const struct dtype **value, const char *text)
{
    const struct dtype *dtype = dtype_find_loosely(text);
    if (!dtype || !is_dense_dtype(dtype))
        return FAIL(EINVAL, "\"%s\" is no dtype for a dense model; choose BF16, F16, F32 or F64",
                    text);
    if (*value && *value != dtype)
        return FAIL(EINVAL, "it is given twice, as %s and as %s", (*value)->name, dtype->name);
    *value = dtype;
    return true;
}

static bool read_value(enum value_kind kind, void *field, const char *text, struct arena *arena)
{
    switch (kind) {
    case AS_TRUE:
    case AS_FALSE:
        *(bool *)field = kind == AS_TRUE;
        break;
    case AS_CACHE_ALWAYS:
    case AS_CACHE_NEVER:
        *(enum cache_policy *)field = kind == AS_CACHE_ALWAYS ? CACHE_ALWAYS : CACHE_NEVER;
        break;
    case FOR_TUNING:
        notice("libfuse's options for threads and cache times have no effect; "
               "threads=N sets how many threads compute");
        break;
    case FOR_LIBFUSE:
    case FOR_MOUNT_8:
        break;
    case AS_DENSE_DTYPE:
        return !text || read_dense_dtype(field, text);
    case AS_TEXT:
    case AS_WORD:
        return read_text(field, text);
    case AS_PATH:
        return read_path(field, text, arena);
    case AS_SWITCH:
    case AS_TEXTS:
        return VEC_PUSH((string_list *)field, text ? text : "");
    case AS_WARNING_KINDS:
        return warning_set_parse(field, text);
    case AS_SIZE:
    case AS_SIZE_OR_ZERO:
        return read_size(field, text, kind == AS_SIZE_OR_ZERO);
    case AS_COUNT:
        return parse_u64(text, field) ||
               FAIL(EINVAL, "\"%s\" is not a whole number from 0 up", text);
    case AS_ID:
        return read_number(field, text, 10, UINT32_MAX - 1);
    case AS_UMASK:
        return read_number(field, text, 8, 07777);
    case AS_THREADS:
        return read_threads(field, text);
    }
    return true;
}

bool setting_apply(struct setting setting, struct invocation *invocation, const char *text)
{
    if (setting.kind < FIRST_WITH_VALUE && text)
        return FAIL(EINVAL, "it takes no value");
    if (setting.kind >= FIRST_NEEDING_VALUE && (!text || (!*text && setting.kind != AS_TEXT)))
        return FAIL(EINVAL, "it needs a value");
    if (setting.mark)
        *(bool *)((char *)invocation + setting.mark) = true;
    return read_value(setting.kind, (char *)invocation + setting.field, text, &invocation->arena);
}
