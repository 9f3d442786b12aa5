#include "base/report.h"
#include "cli/reading.h"
#include "cli/target.h"
#include "draft/names.h"
#include "format/locate/folder.h"
#include "format/locate/hub.h"
#include "merge/adapter.h"
#include "open/nearby.h"

/* A daemon that read its own mount could wait for itself. */
static bool check_outside_target(const char *given, const struct invocation *invocation)
{
    char real[PATH_MAX];
    struct mount_entry mount;
    if (!find_serving_mount(invocation, &mount) || !path_real(real, given))
        return true;
    if (!path_within(real, mount.point))
        return true;
    return FAIL(EINVAL, "%s lies in TARGET's own mount; name a model or an adapter outside it",
                given);
}

static bool tell_of_other_models(const char *path, const char *variant)
{
    AUTO_SOURCE struct source *notes = source_new(path);
    if (!notes || !note_other_models(notes, variant))
        return false;
    VEC_EACH (line, &notes->notices)
        notice("%s: %s", path, *line);
    return true;
}

/* A mountpoint stands for the model that it would commit. */
static bool locate_input(PATH_OUT(path), const char *given, const char *variant, bool is_adapter)
{
    struct mount_entry mount;
    char view[PATH_MAX];
    if (find_mount_at(given, &mount)) {
        if (!path_join(view, mount.point, VIEWS_FOLDER "/model"))
            return false;
        return is_adapter ? adapter_locate(path, view) : locate_staged(path, &mount);
    }
    if (!(is_adapter ? adapter_locate(path, given) : locate_variant(path, given, variant)))
        return false;
    locks_wait_for_commit(path);
    warn_of_other_edits(path);
    bool was_chosen = !is_adapter && (path_is_folder(given) || is_hub_name(given));
    return !was_chosen || tell_of_other_models(path, variant);
}

/* The daemon has another working directory, and other variables for the Hugging Face cache. */
static enum exit_status locate_all(struct invocation *invocation, string_list *inputs)
{
    bool are_adapters = inputs == &invocation->request.merge.adapters;
    const char *variant = invocation->request.opening.variant;
    VEC_EACH (input, inputs) {
        char path[PATH_MAX];
        if (!check_outside_target(*input, invocation))
            return exit_with(EXIT_USAGE);
        if (!locate_input(path, *input, variant, are_adapters))
            return exit_with(EXIT_BAD_SOURCE);
        if (!verify_if_mounted(path))
            return EXIT_BAD_SOURCE;
        if (!(*input = arena_strdup(&invocation->arena, path)))
            return exit_with(EXIT_EDITS_KEPT);
    }
    return EXIT_OK;
}

static enum exit_status run(struct invocation *invocation)
{
    struct merge_words *words = &invocation->request.merge;
    for (size_t i = 1; i < invocation->operands.count; i++)
        if (!VEC_PUSH(&words->others, invocation->operands.items[i]))
            return exit_with(EXIT_EDITS_KEPT);
    AUTO_RECIPE struct recipe recipe;
    if (!recipe_read(&recipe, words))
        return exit_with(EXIT_USAGE);
    enum exit_status status = locate_all(invocation, &words->adapters);
    if (status == EXIT_OK)
        status = locate_all(invocation, &words->others);
    if (status == EXIT_OK)
        status = locate_all(invocation, &words->bases);
    return status == EXIT_OK ? run_with_globs(invocation, VERB_MERGE, SIZE_MAX) : status;
}

const struct command merge_command = {
    .name = "merge",
    .synopsis = "merge [-n] [--json] TARGET (--lora ADAPTER | OTHER...) [--weight X]... [OPTIONS]",
    .summary = "Stage the merge of an adapter, or of other models. Values are computed when read.",
    .help =
        "  --lora ADAPTER  add a LoRA or DoRA by PEFT, kohya, diffusers or MLX: a file or a "
        "folder\n"
        "  --method NAME   how to merge OTHERs: mean (default), slerp, task_arithmetic or ties\n"
        "  --weight X      one for each input: its share of a mean or a slerp (default: equal),\n"
        "                  or else what its change is multiplied by (default: 1)\n"
        "  --base BASE     what task_arithmetic and ties subtract from each OTHER (default: "
        "TARGET)\n"
        "  --density D     the share of each OTHER's changes that ties keeps\n"
        "  --only GLOB     merge only the matching tensors; it can be repeated\n" GLOB_HELP
        "  -o dequantize   open a quantised OTHER, or an unmounted TARGET, as its dense model\n"
        "\nExamples:\n"
        "  stfs merge mnt --lora my-adapter --weight 0.8\n"
        "  stfs merge mnt math code --method ties --density 0.3\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --only --lora --method --weight --base --density",
    .stages_edits = true,
    .merges_operands = true,
    .run = run,
};
