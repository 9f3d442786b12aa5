#include "open/arguments.h"

#include "base/shell.h"
#include "base/switched_file.h"

void buf_opening_options(struct buf *list, struct source_options options)
{
    if (options.variant)
        buf_option(list, "variant", options.variant);
    if (options.key)
        buf_option(list, "key", options.key);
    if (options.untie)
        buf_option(list, "untie", NULL);
    if (options.dequantize)
        buf_option(list, "dequantize", options.dense_dtype ? options.dense_dtype->name : NULL);
}

/* What `-o stage=` must say for a command that writes `written` to find the stage, or nothing. */
static bool find_stage_option(PATH_OUT(option), const char *folder, const char *written)
{
    struct stage usual;
    path_folder(option, folder);
    if (stage_locate(&usual, written, NULL) && str_eq(usual.folder, folder))
        return path_copy(option, "");
    if (stage_locate(&usual, written, option) && str_eq(usual.folder, folder))
        return true;
    return path_copy(option, folder);
}

bool buf_stage_arguments(struct buf *out, struct stage_address address)
{
    char home[PATH_MAX], stage[PATH_MAX], folder[PATH_MAX];
    AUTO_BUF struct buf options = {0};
    if (!path_home(home, address.model) && !path_copy(home, address.model))
        return false;
    if (!find_stage_option(stage, address.folder, address.output ? address.output : home))
        return false;
    buf_str(&options, address.opening ? address.opening : "");
    if (address.output)
        buf_option(&options, "output", address.output);
    if (*stage)
        buf_option(&options, "stage", stage);
    path_folder(folder, address.model);
    buf_shell_word(out, address.folder_was_named ? folder : address.model);
    buf_shell_options(out, &options);
    return buf_ok(out);
}

bool buf_own_arguments(struct buf *out, struct setup setup)
{
    AUTO_BUF struct buf opening = {0};
    buf_opening_options(&opening, setup.options->source);
    struct stage_address address = {setup.stage->folder, setup.model, setup.folder_was_named,
                                    setup.output, opening.data};
    return buf_ok(&opening) && buf_stage_arguments(out, address);
}

void buf_saving_options(struct buf *out, struct setup setup)
{
    const struct model_options *options = setup.options;
    AUTO_BUF struct buf list = {0};
    if (options->backup)
        buf_option(&list, "backup", NULL);
    if (options->in_place)
        buf_option(&list, "inplace", NULL);
    if (options->accepted) {
        buf_option(&list, "accept", "");
        buf_warning_set(&list, options->accepted);
    }
    if (setup.output_state == OUTPUT_PENDING && options->shard_size) {
        buf_option(&list, "shard_size", "");
        buf_u64(&list, options->shard_size);
    }
    for (size_t i = 0; setup.output_state == OUTPUT_PENDING && i < options->carry.count; i++)
        buf_option(&list, "carry", options->carry.items[i]);
    buf_shell_options(out, &list);
}
