#include "quant/target.h"

#include <strings.h>

#include "base/text.h"

#define COMPRESSED "compressed-tensors"

// clang-format off
static const struct target targets[] = {
    {"fp8",         COMPRESSED,     CODES_FP8_ROWS,    8, 0,   0,  0,    write_compressed, add_compressed_settings},
    {"int8",        COMPRESSED,     CODES_INTEGERS,    8, 128, 16, 1024, write_compressed, add_compressed_settings},
    {"int4",        COMPRESSED,     CODES_INTEGERS,    4, 128, 16, 1024, write_compressed, add_compressed_settings},
    {"nvfp4",       COMPRESSED,     CODES_NVFP4,       4, 16,  0,  0,    write_compressed, add_compressed_settings},
    {"mxfp4",       COMPRESSED,     CODES_MXFP4,       4, 32,  0,  0,    write_compressed, add_compressed_settings},
    {"fp8-block",   "fp8",          CODES_FP8_BLOCKS,  8, 128, 16, 256,  write_fp8_blocks, add_fp8_settings},
    {"nf4",         "bitsandbytes", CODES_NF4,         4, 64,  64, 1024, write_bnb_4bit,   add_bnb_settings},
    {"mlx-4",       "mlx",          CODES_AFFINE,      4, 64,  32, 128,  write_mlx,        add_mlx_settings},
    {"mlx-8",       "mlx",          CODES_AFFINE,      8, 64,  32, 128,  write_mlx,        add_mlx_settings},
    {"comfy-fp8",   "comfy",        CODES_COMFY_FP8,   8, 0,   0,  0,    write_comfy},
    {"comfy-nvfp4", "comfy",        CODES_COMFY_NVFP4, 4, 16,  0,  0,    write_comfy},
};
// clang-format on

static bool refuse_name(const char *name)
{
    AUTO_BUF struct buf names = {0};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        buf_printf(&names, "%s%s",
                   !i                          ? ""
                   : i + 1 < COUNT_OF(targets) ? ", "
                                               : " or ",
                   targets[i].name);
    return buf_ok(&names) &&
           REFUSE("cannot quantise to \"%.100s\"; choose %s, or for a type of GGUF use `stfs "
                  "convert`",
                  name, names.data);
}

static bool read_group(struct target_choice *choice, const char *typed)
{
    const struct target *target = choice->target;
    uint64_t group;
    bool is_number = parse_u64(typed, &group) && group;
    if (is_number && group == target->group)
        return true;
    if (!target->largest_group)
        return REFUSE("%s has no choice of groups; leave out --group", target->name);
    if (!is_number || group < target->smallest_group || group > target->largest_group ||
        group & (group - 1))
        return REFUSE("for %s, --group is a power of two from %u to %u", target->name,
                      target->smallest_group, target->largest_group);
    choice->group = (unsigned)group;
    return true;
}

bool target_choose(struct target_choice *choice, const char *name, const char *group)
{
    for (const struct target *target = targets; target < targets + COUNT_OF(targets); target++) {
        if (strcasecmp(target->name, name) != 0)
            continue;
        *choice = (struct target_choice){target, target->group};
        return !group || read_group(choice, group);
    }
    return refuse_name(name);
}
