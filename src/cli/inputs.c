#include "cli/inputs.h"

#include "base/report.h"
#include "cli/reading.h"
#include "cli/serving.h"
#include "draft/names.h"
#include "edit/lending.h"
#include "format/locate/folder.h"
#include "format/locate/hub.h"
#include "merge/adapter.h"
#include "open/nearby.h"
#include "tensor/selector.h"

static bool is_own_mount(const char *given, const struct invocation *invocation)
{
    struct mount_entry mount, own;
    return find_mount_at(given, &mount) && find_serving_mount(invocation, &own) &&
           str_eq(mount.point, own.point);
}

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
        if (!locate_readable(path, &mount, given) ||
            !path_join(view, mount.point, VIEWS_FOLDER "/model"))
            return false;
        return !is_adapter || adapter_locate(path, view);
    }
    if (!(is_adapter ? adapter_locate(path, given) : locate_variant(path, given, variant)))
        return false;
    locks_wait_for_commit(path);
    warn_of_other_edits(path);
    bool was_chosen = !is_adapter && (path_is_folder(given) || is_hub_name(given));
    return !was_chosen || tell_of_other_models(path, variant);
}

/* The daemon has another working directory, and other variables for the Hugging Face cache. */
static enum exit_status locate_all(struct invocation *invocation, string_list *inputs,
                                   bool are_adapters)
{
    const char *variant = invocation->request.opening.variant;
    VEC_EACH (input, inputs) {
        char path[PATH_MAX];
        if (!are_adapters && is_own_mount(*input, invocation)) {
            *input = TARGET_ITSELF;
            continue;
        }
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

bool input_as_typed(PATH_OUT(model), const struct parameter *parameter, const char *given)
{
    if (!parameter_has_parts(parameter))
        return parameter->kind == PARAMETER_MODEL && path_copy(model, given);
    const char *text = parameter_part(parameter, given), *mark = strstr(text, SOURCE_MARK);
    if (!mark)
        return parameter->kind == PARAMETER_BINDING && path_copy(model, text);
    if (!path_format(model, "%.*s", (int)(mark - text), text))
        return false;
    /* The two colons of NAME@::2 belong to its selector. */
    return *model && (!strchr(model, SELECTOR_MARK) || path_exists(model) || is_hub_name(model));
}

/* Only the daemon can tell whether a tensor has that name, so it gets the reason for a failure. */
static const char *locate_part_model(struct invocation *invocation, const char *given)
{
    char path[PATH_MAX];
    if (is_own_mount(given, invocation))
        return OWN_MODEL;
    bool is_found = check_outside_target(given, invocation) &&
                    (ends_with(given, ".npy")
                         ? path_in_real_folder(path, given)
                         : locate_input(path, given, invocation->request.opening.variant, false));
    if (is_found && !verify_if_mounted(path))
        is_found = FAIL(EINVAL, "%s is damaged", given);
    return arena_printf(&invocation->arena, "%s%s", is_found ? "" : NO_MODEL,
                        is_found ? path : last_error()->message);
}

static enum exit_status locate_parts(struct invocation *invocation,
                                     const struct parameter *parameter, const string_list *parts)
{
    string_list *models = &invocation->request.part_models;
    AUTO_MAP struct map located = {0};
    VEC_EACH (part, parts) {
        char given[PATH_MAX];
        const char *model = "";
        if (input_as_typed(given, parameter, *part)) {
            const char *key = arena_strdup(&invocation->arena, given);
            uint32_t twin;
            if (!key || !map_add(&located, key, models->count, &twin))
                return exit_with(EXIT_EDITS_KEPT);
            model = twin == NOT_FOUND ? locate_part_model(invocation, given) : models->items[twin];
        }
        if (!model || !VEC_PUSH(models, model))
            return exit_with(EXIT_EDITS_KEPT);
    }
    if (!located.count)
        models->count = 0;
    return EXIT_OK;
}

enum exit_status locate_inputs(struct invocation *invocation)
{
    const struct command *command = invocation->command;
    enum exit_status status = EXIT_OK;
    PARAMETER_EACH (parameter, command) {
        string_list *inputs = &invocation->request.arguments[parameter - command->parameters];
        bool are_adapters = parameter->kind == PARAMETER_ADAPTER;
        if (status == EXIT_OK && (are_adapters || parameter->kind == PARAMETER_MODEL))
            status = locate_all(invocation, inputs, are_adapters);
        if (status == EXIT_OK && parameter_has_parts(parameter))
            status = locate_parts(invocation, parameter, inputs);
    }
    return status;
}
