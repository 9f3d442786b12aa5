#include <unistd.h>

#include "arch/config.h"
#include "cli/reading.h"
#include "cli/target.h"
#include "family/aligned.h"
#include "open/damage.h"
#include "open/other_stages.h"
#include "report/report.h"

struct side {
    struct source *source;
    struct mount_entry mount;
    struct model aligned;
};

struct sides {
    struct side of[REPORT_MODELS_MAX];
};

static void sides_free(struct sides *sides)
{
    for (size_t i = 0; i < REPORT_MODELS_MAX; i++) {
        model_free(&sides->of[i].aligned);
        source_unref(sides->of[i].source);
    }
}

static bool read_beside(void *source, const char *name, struct buf *text)
{
    char path[PATH_MAX];
    return path_sibling(path, ((const struct source *)source)->path, name) &&
           config_slurp(path, text);
}

static bool open_side(struct side *side, struct report_input *input,
                      const struct invocation *invocation, size_t position)
{
    const string_list *operands = &invocation->operands;
    const char *given = operands->items[position];
    struct source *source = side->source = open_as_staged(given, invocation->model.source);
    if (!source)
        return false;
    if (operands->count == 1 || !is_mount_of(operands->items[!position], source))
        other_stages_tell(source, NULL);
    report_faults(source);
    *input = (struct report_input){source->path, source, &source->model, .read = read_beside,
                                   .context = source};
    if (find_mount_at(given, &side->mount)) {
        input->path = side->mount.source;
        input->tree = mount_shows_tree(&side->mount);
    }
    return true;
}

/* As in `stfs diff`, a GGUF takes the names of the transformers model that it is compared with. */
static bool align(struct sides *sides, struct report_input *inputs)
{
    size_t gguf = source_is_gguf(inputs[1].source);
    if (gguf == source_is_gguf(inputs[0].source))
        return true;
    if (!align_with_gguf(&sides->of[!gguf].aligned, &sides->of[gguf].aligned, inputs[!gguf].model,
                         inputs[gguf].model))
        return false;
    for (size_t i = 0; i < REPORT_MODELS_MAX; i++) {
        inputs[i].model = &sides->of[i].aligned;
        inputs[i].is_aligned = true;
    }
    return true;
}

static enum exit_status run(struct invocation *invocation)
{
    size_t count = invocation->operands.count;
    struct report_input inputs[REPORT_MODELS_MAX] = {0};
    CLEANUP(sides_free) struct sides sides = {0};
    if (isatty(STDOUT_FILENO))
        return exit_refusing("the report is an HTML page; send it to a file with `> report.html`");
    for (size_t i = 0; i < count; i++)
        if (!open_side(&sides.of[i], &inputs[i], invocation, i))
            return exit_with(EXIT_BAD_SOURCE);
    if (count > 1 && !align(&sides, inputs))
        return exit_with(EXIT_BAD_SOURCE);
    AUTO_REPORT struct report *report = report_begin(inputs, count);
    AUTO_BUF struct buf out = {0};
    if (!report || !report_write(report, &out))
        return exit_with(EXIT_BAD_SOURCE);
    return exit_printing(&out, EXIT_OK);
}

const struct command report_command = {
    .name = "report",
    .synopsis = "report SOURCE [OTHER] [-o OPTIONS]",
    .summary = "Print one HTML page that shows a model at a glance, or how OTHER differs from it.",
    .help =
        "Each is a SOURCE, or a mountpoint with its staged edits. It reads every tensor.\n"
        "The page needs no network. In a mount it is also .as/report.html.\n"
        "  -o variant=V  take a folder's weights of that variant, such as fp16\n"
        "  -o key=NAME   the top-level key of a checkpoint that holds the model; key= for all\n"
        "  -o untie      show a checkpoint's tied tensors in full\n"
        "  -o dequantize[=DTYPE]\n"
        "                give the dtypes and sizes of the dense model, not of the quantised one\n"
        "\nExample:\n"
        "  stfs report base fine-tuned > report.html\n",
    .min_operands = 1,
    .max_operands = REPORT_MODELS_MAX,
    .family = FAMILY_READ,
    .reads_every_operand = true,
    .run = run,
};
