#include "ops/cast.h"

#include "draft/edits.h"
#include "edit/cast.h"
#include "edit/config_follow.h"
#include "edit/metadata.h"
#include "model/typed.h"
#include "ops/edit.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"

enum { DTYPE, GLOBS };

#define CASTABLE "F64, F32, F16, BF16, F8_E4M3, F8_E5M2, F8_E4M3FNUZ, F8_E5M2FNUZ or F8_E8M0"

const struct dtype *find_cast_dtype(const char *typed)
{
    const struct dtype *dtype = dtype_find_loosely(typed);
    if (dtype && convert_is_castable(dtype))
        return dtype;
    error_set(EINVAL, "cannot cast to \"%s\"; choose " CASTABLE, typed);
    return NULL;
}

static const struct dtype *find_goal(const struct request *request)
{
    const char *typed = request_argument(request, DTYPE);
    const struct dtype *blocks = dtype_find_blocks(typed);
    if (blocks && blocks_can_encode(blocks))
        return blocks;
    const struct dtype *plain = find_cast_dtype(typed);
    if (!plain)
        error_append("in a GGUF file also " ENCODABLE_BLOCKS);
    return plain;
}

static bool prepare(struct request *request)
{
    return find_goal(request);
}

static bool add_effects(struct edit *edit, const struct planned *tensor)
{
    AUTO_EXPR struct expr *bytes = planned_expr(&edit->plan, tensor);
    struct tensor_value value = {tensor->name, tensor->spec, bytes, tensor->notes};
    return bytes && edit_set_tensor(&edit->change, edit->draft, tensor->path, value, false);
}

/* A GGUF says which type most of its tensors have. */
static bool follow_file_type(struct edit *edit, const struct dtype *to, struct arena *arena)
{
    static const uint8_t numbers[DTYPE_COUNT] = {
        [DTYPE_F16] = 1,   [DTYPE_Q4_0] = 2, [DTYPE_Q4_1] = 3,  [DTYPE_Q8_0] = 7,
        [DTYPE_Q5_0] = 8,  [DTYPE_Q5_1] = 9, [DTYPE_Q4_K] = 14, [DTYPE_Q5_K] = 16,
        [DTYPE_Q6_K] = 18, [DTYPE_BF16] = 32};
    const char *key = "general.file_type";
    CLEANUP(metadata_free) struct metadata edits = {0};
    return !metadata_get(&edit->plan.metadata, key) ||
           (metadata_set_integer(&edits, key, VALUE_U32, numbers[to->id], arena) &&
            metadata_stage(&edit->files, &edit->plan, &edits));
}

static bool follow(struct edit *edit, struct cast_result *result)
{
    if (!result->configs_follow)
        return true;
    if (source_is_gguf(edit->plan.source))
        return !result->report.cast || follow_file_type(edit, result->report.to, &result->arena);
    return config_follow_cast(&edit->files, result->report.to, result->configs_follow);
}

static bool cast(struct edit *edit)
{
    bool dry_run = edit->request->dry_run;
    const struct dtype *to = find_goal(edit->request);
    CLEANUP(cast_result_free) struct cast_result result = {.report.to = to};
    if (!to || !cast_plan(&edit->plan, edit->draft, &edit->choice, &result))
        return false;
    VEC_EACH (name, &result.names)
        if (!add_effects(edit, plan_find(&edit->plan, *name)))
            return false;
    if (!follow(edit, &result))
        return false;
    buf_printf(&edit->summary, " %s", to->name);
    if (!edit_apply(edit, result.report.cast, "tensor"))
        return false;

    enum cast_outcome outcome = dry_run ? CAST_ONLY_TRIED : CAST_STAGED;
    if (edit->request->json)
        json_put_cast(edit->out, &result);
    else
        buf_cast_report(edit->out, &result.report, outcome);
    cast_report_warn(&result.report, outcome);
    return true;
}

const struct command cast_command = {
    .name = "cast",
    .synopsis = "cast [-n] [--json] [--commit] TARGET DTYPE [GLOB...] [--except GLOB]...",
    .summary = "Stage a conversion of the matching floating-point tensors (default: all of them).",
    .help =
        "DTYPE is " CASTABLE ".\n"
        "In a GGUF file it can also be " ENCODABLE_BLOCKS ".\n"
        "Values round to nearest even. Nothing is written until the commit, and the number of\n"
        "values that overflow or underflow is reported first. Integer tensors are left "
        "alone.\n"
        "Without a GLOB, the dtype in .as/model/config.json changes too.\n" GLOB_HELP COMMIT_HELP
        "\nExample:\n"
        "  stfs cast mnt bf16 '*.weight'\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except",
    .parameters = {[DTYPE] = {"DTYPE"}, [GLOBS] = {"GLOB", PARAMETER_GLOB, .repeats = true}},
    .prepare = prepare,
    .edit = cast,
    .copy = "a cast",
};
