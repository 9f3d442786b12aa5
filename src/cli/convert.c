#include "control/convert.h"
#include "base/report.h"
#include "cli/reading.h"
#include "cli/target.h"
#include "ops/cast.h"

static bool read_cast_options(struct invocation *invocation)
{
    struct request *request = &invocation->request;
    if (!invocation->dtype && (request->globs.count || request->excepts.count))
        return FAIL(EINVAL, "--only and --except choose what --dtype casts, so they need it; to "
                            "leave tensors out, remove them in a mount or after `stfs unpack`");
    if (!invocation->dtype)
        return true;
    const struct dtype *dtype = find_cast_dtype(invocation->dtype);
    if (!dtype)
        return false;
    request->dtype = dtype->id;
    return translate_choice_paths(invocation);
}

static bool ask_for_dense(struct invocation *invocation)
{
    struct source_options *opening = &invocation->model.source;
    const struct dtype *dtype = opening->dense_dtype;
    if (container_of_name(invocation->model.output) == &gguf_container)
        return FAIL(EINVAL, "-o dequantize makes a transformers model of a GGUF; for a dense GGUF, "
                            "give --dtype F16 or F32 instead");
    if (invocation->model.carry.count)
        return FAIL(EINVAL, "a GGUF has no files beside it for -o carry to copy");
    if (dtype && invocation->dtype)
        return FAIL(EINVAL, "give the dtype once, with --dtype or with -o dequantize=DTYPE");
    if (invocation->dtype && !(dtype = find_cast_dtype(invocation->dtype)))
        return false;
    /* It is opened as it is stored. */
    opening->dequantize = false;
    opening->dense_dtype = NULL;
    return VEC_PUSH(&invocation->request.arguments[CONVERT_FROM_GGUF], dtype ? dtype->name : "");
}

/* A GGUF is only copied, unless it is to get another type or to become dense. */
static bool read_conversion(struct invocation *invocation)
{
    struct request *request = &invocation->request;
    const char *type = invocation->dtype;
    bool is_gguf = names_a_gguf(invocation->operands.items[0]);
    bool goes_back = is_gguf && invocation->model.source.dequantize;
    bool makes_gguf = container_of_name(invocation->model.output) == &gguf_container;
    if (is_gguf && type && !goes_back && !makes_gguf)
        return FAIL(EINVAL, "--dtype needs an OUTPUT that ends in .gguf here, or -o dequantize");
    if (!goes_back && (!makes_gguf || (is_gguf && !type)))
        return read_cast_options(invocation);
    if (request->globs.count || request->excepts.count)
        return FAIL(EINVAL, "--only and --except do not go with a conversion to or from GGUF");
    if (goes_back)
        return ask_for_dense(invocation);
    return (!type || gguf_type_find(type)) &&
           VEC_PUSH(&request->arguments[CONVERT_TO_GGUF], type ? type : "");
}

/* A daemon can save its model only as it has opened it. */
static bool opens_it_otherwise(const struct invocation *invocation, const struct mount_entry *mount)
{
    VEC_EACH (given, &invocation->options)
        if (invocation->model.source.dequantize && starts_with(given->spelling, "dequantize") &&
            !mount_has_option(mount, given->spelling))
            return true;
    return invocation->model.repair;
}

/* The daemon would keep a lock until the end of its mount, so this process holds it. */
static enum exit_status convert_in_daemon(struct request *request, const struct mount_entry *mount)
{
    CLEANUP(locks_release) struct locks locks = {0};
    request->umask = umask(0);
    if (!locks_take(&locks, request->output))
        return exit_with(EXIT_EDITS_KEPT);
    return ask_mount(mount, request, NULL);
}

static enum exit_status convert_here(struct invocation *invocation)
{
    AUTO_COPIED struct copied copied = {0};
    AUTO_BUF struct buf out = {0};
    struct request request = invocation->request;
    enum exit_status status = copied_open(&copied, invocation, true);
    if (status != EXIT_OK)
        return status;
    if (copied.is_in_mount && invocation->model.source.dequantize &&
        !copied.original.source->is_dequantised)
        return exit_refusing(
            "the mount shows dense weights already; leave out -o dequantize, or use --dtype");
    /* The daemon has matched these against the real folder. */
    if (copied.viewed.is_whole)
        request.carry.count = 0;
    progress_catch_interrupts();
    status = convert_original(&copied.original, &request,
                              (struct last_step){copied_check_unedited, &copied}, &out);
    return exit_printing(&out, status);
}

static enum exit_status run(struct invocation *invocation)
{
    struct mount_entry mount;
    char part[PATH_MAX];
    if (!read_conversion(invocation))
        return exit_with(EXIT_USAGE);
    bool is_in_mount = find_mount_of_model(invocation->operands.items[0], &mount, part);
    invocation->request.verb = VERB_CONVERT;
    enum exit_status status = prepare_saving(invocation, is_in_mount ? &mount : NULL);
    if (status != EXIT_OK)
        return status;
    if (is_in_mount && !*part && !opens_it_otherwise(invocation, &mount))
        return convert_in_daemon(&invocation->request, &mount);
    return convert_here(invocation);
}

const struct command convert_command = {
    .name = "convert",
    .synopsis = "convert [-n] [--json] SOURCE OUTPUT [--dtype DTYPE] [-o OPTIONS]",
    .summary = "Write any source as a new safetensors file, GGUF or model folder. Needs no FUSE.",
    .help =
        "An OUTPUT that ends in .safetensors or .gguf is one file; any other is a model folder,\n"
        "new or empty. An ending such as .onnx or .pt is refused, unless a / follows it.\n"
        "A mountpoint is written with its staged edits, and stays as it is.\n"
        "  --dtype DTYPE        cast the floating-point tensors, as `stfs cast` does; for a\n"
        "                       GGUF: F32, F16, BF16, Q8_0, Q4_0, Q4_K_M, Q5_K_M or Q6_K\n"
        "  -n, --dry-run        only say what would be written, or what is in the way\n"
        "  --only GLOB          cast just the matching tensors; it can be repeated\n"
        "  --except GLOB        copy the matching tensors as they are; it can be repeated\n"
        "  -o shard_size=SIZE   reshard a folder output, such as 5G or 500M\n"
        "  -o carry=GLOB        with a folder as the output: also copy the matching files\n"
        "  -o accept=KINDS      save despite warnings of these kinds, such as config+values\n"
        "  -o repair            write a valid model from a damaged one, without what is lost\n"
        "  -o variant=NAME      take a folder's weights of that variant, such as fp16\n"
        "  -o key=NAME          the top-level key of a checkpoint that holds the model\n"
        "                       (default: state_dict, if it has one); key= takes everything\n"
        "  -o untie             store a checkpoint's tied tensors in full\n"
        "  -o dequantize[=DTYPE]\n"
        "                       write a quantised model as the dense one, and a GGUF as the\n"
        "                       transformers model\n"
        "\nExample:\n"
        "  stfs convert sd-v1-4.ckpt sd-v1-4.safetensors\n"
        "  stfs convert gpt2 gpt2-bf16 --dtype bf16\n"
        "  stfs convert my-model my-model.gguf --dtype Q4_K_M\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_CONVERT,
    .flags = "--json --dry-run --dtype --only --except",
    .run = run,
};
