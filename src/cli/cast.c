#include "cli/cast.h"

#include "cli/target.h"
#include "tensor/convert.h"

#define CASTABLE "F64, F32, F16, BF16, F8_E4M3, F8_E5M2, F8_E4M3FNUZ, F8_E5M2FNUZ or F8_E8M0"

const struct dtype *find_cast_dtype(const char *typed)
{
    const struct dtype *dtype = dtype_find_loosely(typed);
    if (dtype && convert_is_castable(dtype))
        return dtype;
    error_set(EINVAL, "cannot cast to \"%s\"; choose " CASTABLE, typed);
    return NULL;
}

static enum exit_status run(struct invocation *invocation)
{
    const struct dtype *dtype = find_cast_dtype(invocation->operands.items[1]);
    if (!dtype)
        return exit_with(EXIT_USAGE);
    invocation->request.dtype = dtype->id;
    return run_with_globs(invocation, VERB_CAST, 2);
}

const struct command cast_command = {
    .name = "cast",
    .synopsis = "cast [-n] [--json] TARGET DTYPE [GLOB...] [--except GLOB]...",
    .summary = "Stage a conversion of the matching floating-point tensors (default: all of them).",
    .help =
        "DTYPE is " CASTABLE ".\n"
        "Values round to nearest even. Nothing is written until the commit, and the number of\n"
        "values that overflow or underflow is reported first. Integer tensors are left "
        "alone.\n"
        "Without a GLOB, the dtype in .as/model/config.json changes too.\n" GLOB_HELP "\nExample:\n"
        "  stfs cast mnt bf16 '*.weight'\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except",
    .stages_edits = true,
    .run = run,
};
