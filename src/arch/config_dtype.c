#include "arch/config_dtype.h"

const char *const dtype_keys[DTYPE_KEYS] = {"dtype", "torch_dtype"};

const char *config_dtype_name(const struct dtype *dtype)
{
    return dtype->kind == KIND_FLOAT && dtype->bits >= 16 ? dtype->alias : NULL;
}

static const char *prefix_of(struct json_span value)
{
    return starts_with(value.at, "\"torch.") ? "torch." : "";
}

const struct dtype *config_dtype_of(struct json_span value)
{
    if (!value.at || *value.at != '"')
        return NULL;
    const char *name = value.at + 1 + strlen(prefix_of(value));
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        if (config_dtype_name(dtype) && starts_with(name, dtype->alias) &&
            name[strlen(dtype->alias)] == '"')
            return dtype;
    return NULL;
}

static enum setting_fate set_dtype(const void *torch_name, struct setting_entry setting,
                                   bool is_top, struct buf *value)
{
    (void)is_top;
    for (size_t i = 0; i < DTYPE_KEYS; i++) {
        if (!str_eq(setting.key, dtype_keys[i]) || !config_dtype_of(setting.value))
            continue;
        buf_printf(value, "\"%s%s\"", prefix_of(setting.value), (const char *)torch_name);
        return SETTING_CHANGES;
    }
    return starts_with(setting.key, "quantization") ? SETTING_STAYS : SETTING_IS_ENTERED;
}

bool config_set_dtype(struct buf *new, const struct buf *old, const char *torch_name)
{
    return config_check(old) &&
           config_edit(new, old, (struct config_editor){set_dtype, torch_name});
}
