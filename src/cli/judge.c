#include "cli/judge.h"

#include "base/text.h"
#include "cli/inputs.h"
#include "cli/option_table.h"
#include "cli/outputs.h"
#include "cli/reading.h"
#include "cli/target.h"
#include "format/locate/folder.h"
#include "format/locate/pipeline.h"
#include "format/safetensors/header.h"
#include "format/sniff.h"

/* What the options are judged against. */
struct situation {
    enum family family;
    bool on_mount, may_be_checkpoint;
    struct mount_entry mount;
};

/* In doubt it may: opening the source then says what is wrong with it. */
static bool may_be_checkpoint(const char *given, const char *variant)
{
    char model[PATH_MAX];
    if (!locate_variant(model, given, variant) || !path_exists(model) || sniff_checkpoint(model))
        return true;
    if (names_a_pipeline(model)) {
        AUTO_SOURCE struct source *source =
            source_open_with(model, (struct source_options){.key = "", .variant = variant});
        return !source || source->container->has_views;
    }
    return is_index_of_any_format(path_name(model)) &&
           !strstr(path_name(model), SAFETENSORS_SUFFIX);
}

/* How many of the operands, from the first on, the options are for. */
static size_t count_models(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (command->family != FAMILY_READ)
        return 1;
    return command->reads_every_operand ? invocation->operands.count : command->min_operands;
}

static void survey_reading(struct situation *situation, const struct invocation *invocation)
{
    for (size_t i = 0; i < count_models(invocation); i++) {
        const char *given = invocation->operands.items[i];
        if (find_mount_at(given, &situation->mount))
            situation->on_mount = true;
        else if (may_be_checkpoint(given, invocation->model.source.variant))
            situation->may_be_checkpoint = true;
    }
    /* Beside a checkpoint, the options are meant for that. */
    if (situation->may_be_checkpoint)
        situation->on_mount = false;
}

static void survey(struct situation *situation, const struct invocation *invocation)
{
    const char *target = invocation->operands.items[0];
    if (situation->family == FAMILY_READ) {
        survey_reading(situation, invocation);
        return;
    }
    bool asks_daemon = situation->family == FAMILY_SAVE || situation->family == FAMILY_EDIT;
    struct mount_entry mount;
    if (!asks_daemon || !find_serving_mount(invocation, &situation->mount)) {
        situation->may_be_checkpoint = !find_mount_at(target, &mount) &&
                                       may_be_checkpoint(target, invocation->model.source.variant);
        return;
    }
    situation->on_mount = !mount_is_stale(&situation->mount);
    situation->may_be_checkpoint =
        may_be_checkpoint(situation->mount.source, invocation->model.source.variant);
    /* Neither `umount --discard`, nor `--keep`, nor clearing a stale mount saves anything. */
    if (invocation->request.discard || invocation->request.keep || !situation->on_mount)
        situation->family = FAMILY_EDIT;
}

static bool refuse(const struct invocation *invocation, const struct situation *situation,
                   const struct given_option *given)
{
    AUTO_BUF struct buf others = {0};
    buf_honoured_options(&others, situation->family, situation->on_mount);
    error_set(EINVAL, "%s has no use for -o %.*s here", invocation->command->name,
              (int)strcspn(given->spelling, "="), given->spelling);
    if (invocation->command->edit &&
        option_treatment(given->option, FAMILY_SAVE, situation->on_mount) == HONOURED)
        error_append("it goes with --commit");
    else if (others.length && !others.failed)
        error_append("it takes only %s", others.data);
    return false;
}

/* Of two models that are compared, one with the variant is enough. In doubt there is one. */
static bool finds_variant(const struct invocation *invocation)
{
    const char *variant = invocation->model.source.variant;
    for (size_t i = 0; i < count_models(invocation); i++) {
        const char *given = invocation->operands.items[i];
        char model[PATH_MAX];
        struct mount_entry mount;
        if (find_mount_at(given, &mount))
            continue;
        if (!locate_variant(model, given, variant) || model_is_of_variant(model, variant))
            return true;
    }
    return false;
}

static bool judge_variant(const struct invocation *invocation, const struct situation *situation,
                          const struct given_option *given, string_list *repeats)
{
    if (finds_variant(invocation))
        return true;
    if (situation->on_mount || *situation->mount.point)
        return VEC_PUSH(repeats, given->spelling);
    return FAIL(EINVAL,
                "%s has no weights of the variant \"%s\"; download them, or leave out -o variant",
                invocation->operands.items[0], invocation->model.source.variant);
}

/* A mount's daemon computes its bytes, with the threads that it has. */
static bool reads_a_mount(const struct invocation *invocation, struct mount_entry *mount)
{
    for (size_t i = 0; invocation->command != &mount_command && i < count_models(invocation); i++) {
        char part[PATH_MAX];
        struct mount_entry found;
        if (find_mount_of_model(invocation->operands.items[i], &found, part)) {
            *mount = found;
            return true;
        }
    }
    return false;
}

/* In doubt it may. A mount goes by its source, so one that has the option already passes. */
static bool may_be_quantised(const char *given, struct source_options options)
{
    struct mount_entry mount;
    AUTO_SOURCE struct source *source =
        open_source(find_mount_at(given, &mount) ? mount.source : given, options);
    return !source || source->is_dequantised;
}

/* Of several models that are read, one that is quantised is enough. */
static bool judge_dequantize(const struct invocation *invocation)
{
    for (size_t i = 0; i < count_models(invocation); i++)
        if ((invocation->command->family == FAMILY_CONVERT &&
             names_a_gguf(invocation->operands.items[i])) ||
            may_be_quantised(invocation->operands.items[i], invocation->model.source))
            return true;
    return FAIL(EINVAL,
                "-o dequantize is for quantised models, and %s has no weight with scales; leave it "
                "out, or change plain FP8 with `stfs cast`",
                invocation->operands.items[0]);
}

/* Collects in `repeats` the options that only the mount can judge. */
static bool judge_one(const struct invocation *invocation, struct situation *situation,
                      const struct given_option *given, string_list *repeats)
{
    const struct mount_option *option = given->option;
    enum treatment treatment = option_treatment(option, situation->family, situation->on_mount);
    /* A mount's shards can be changed only on the way to an output. */
    if (situation->on_mount && str_eq(option->name, "shard_size") && !invocation->model.output)
        treatment = IF_REPEATED;
    if (option->setting.kind == AS_THREADS && treatment == HONOURED &&
        reads_a_mount(invocation, &situation->mount))
        treatment = IF_REPEATED;
    bool reads_a_source = treatment == HONOURED || situation->family == FAMILY_READ;
    if (str_eq(option->name, "variant") && reads_a_source)
        return judge_variant(invocation, situation, given, repeats);
    switch (treatment) {
    case HONOURED:
        return true;
    case FOR_CHECKPOINTS:
        if (situation->may_be_checkpoint)
            return true;
        return FAIL(EINVAL, "-o %s is for PyTorch checkpoints, and %s is none; leave it out",
                    option->name, invocation->operands.items[0]);
    case FOR_QUANTISED:
        return judge_dequantize(invocation);
    case IF_REPEATED:
        return VEC_PUSH(repeats, given->spelling);
    case REFUSED:
        break;
    }
    return refuse(invocation, situation, given);
}

#define NEEDS_FOLDER "needs a folder as the output: a path that does not end in " SAFETENSORS_SUFFIX

static bool check_together(const struct model_options *model, const struct situation *situation)
{
    if (model->read_only && model->output)
        return FAIL(EINVAL, "-o ro writes nothing, so it cannot go with output=");
    bool cannot_write = model->read_only || (model->source.dequantize && !model->output);
    if (model->in_place && cannot_write && !situation->on_mount)
        return FAIL(EINVAL, "-o %s never writes the model, so it cannot go with inplace",
                    model->read_only ? "ro" : "dequantize");
    bool may_make_folder =
        model->output ? !container_of_name(model->output) : situation->family == FAMILY_SAVE;
    if (model->carry.count && !may_make_folder)
        return FAIL(EINVAL, "-o carry " NEEDS_FOLDER);
    if (!model->shard_size || (situation->on_mount && !model->output))
        return true;
    return (model->output && may_make_folder) || FAIL(EINVAL, "-o shard_size " NEEDS_FOLDER);
}

static bool check_pipeline_fits(const struct invocation *invocation,
                                const struct situation *situation)
{
    const char *given = invocation->operands.items[0], *output = invocation->model.output;
    bool unpacks = situation->family == FAMILY_UNPACK;
    bool writes_one_file = output && container_of_name(output) && situation->family != FAMILY_PACK;
    char model[PATH_MAX];
    struct mount_entry mount;
    bool copies = unpacks || situation->family == FAMILY_CONVERT;
    const char *source = copies && find_mount_at(given, &mount) ? mount.source : given;
    if ((!unpacks && !writes_one_file) || !locate_model(model, source) || !names_a_pipeline(model))
        return true;
    if (unpacks)
        return FAIL(EINVAL,
                    "%s is a pipeline, which `stfs pack` could not put together again; unpack the "
                    "folder of one component, or mount it",
                    given);
    return FAIL(EINVAL,
                "%s is a pipeline, which cannot be one file; name a folder as the output, or the "
                "folder of one component as the source",
                given);
}

static bool judge_output(struct invocation *invocation, enum family family)
{
    struct model_options *model = &invocation->model;
    if (family == FAMILY_UNPACK)
        return check_folder_name(invocation->operands.items[1]);
    if (family == FAMILY_CONVERT || family == FAMILY_PACK)
        model->output = invocation->operands.items[1];
    if (!model->output)
        return true;
    /* The other families write no output. They only name the one that a mount had. */
    bool writes = family != FAMILY_EDIT && family != FAMILY_READ;
    bool is_new;
    if ((writes && !check_output_name(model->output)) ||
        !claim_output_folder(model->output, &is_new))
        return false;
    model->output = resolve_output(model->output, &invocation->arena);
    invocation->claimed_folder = is_new ? model->output : NULL;
    return model->output;
}

static bool is_option_for(const char *name, const char *given, struct source_options options)
{
    char model[PATH_MAX];
    struct mount_entry mount;
    if (find_mount_at(given, &mount))
        return str_eq(name, "dequantize") && may_be_quantised(given, options);
    if (!locate_variant(model, given, options.variant))
        return false;
    if (str_eq(name, "dequantize"))
        return may_be_quantised(given, options);
    if (str_eq(name, "variant"))
        return model_is_of_variant(model, options.variant);
    return has_word("key untie", name) && may_be_checkpoint(given, options.variant);
}

static bool is_only_for_inputs(const struct invocation *invocation, const char *name)
{
    const struct command *command = invocation->command;
    struct source_options options = invocation->request.opening;
    struct mount_entry mount;
    char model[PATH_MAX];
    bool is_wanted = false;
    PARAMETER_EACH (parameter, command)
        VEC_EACH (input, &invocation->request.arguments[parameter - command->parameters])
            if (input_as_typed(model, parameter, *input))
                is_wanted = is_wanted || is_option_for(name, model, options);
    if (!is_wanted || find_serving_mount(invocation, &mount))
        return is_wanted;
    return !is_option_for(name, invocation->operands.items[0], options);
}

static bool has_input_models(const struct command *command)
{
    PARAMETER_EACH (parameter, command)
        if (parameter->kind == PARAMETER_MODEL || parameter_has_parts(parameter))
            return true;
    return false;
}

/* What says how to open a model counts for the verb's other models, and for TARGET if it fits. */
static void hand_options_to_inputs(struct invocation *invocation)
{
    struct source_options *own = &invocation->model.source;
    size_t kept = 0;
    invocation->request.opening = *own;
    invocation->request.dtype = own->dense_dtype ? own->dense_dtype->id : 0;
    VEC_EACH (given, &invocation->options) {
        const char *name = given->option->name;
        if (!is_only_for_inputs(invocation, name))
            invocation->options.items[kept++] = *given;
        else if (str_eq(name, "dequantize"))
            own->dequantize = false;
        else if (str_eq(name, "variant"))
            own->variant = NULL;
        else if (str_eq(name, "key"))
            own->key = NULL;
        else
            own->untie = false;
    }
    invocation->options.count = kept;
}

enum exit_status judge_options(struct invocation *invocation)
{
    struct situation situation = {invocation->request.commit ? FAMILY_SAVE
                                                             : invocation->command->family};
    CLEANUP(request_free) struct request question = {VERB_CONFIRM};
    if (has_input_models(invocation->command))
        hand_options_to_inputs(invocation);
    bool has_target = situation.family == FAMILY_SAVE || situation.family == FAMILY_EDIT;
    if (has_target && invocation->command != &umount_command && !check_target_is_clear(invocation))
        return exit_with(EXIT_USAGE);
    if (invocation->options.count)
        survey(&situation, invocation);
    VEC_EACH (given, &invocation->options)
        if (!judge_one(invocation, &situation, given, &question.options))
            return exit_with(EXIT_USAGE);
    if (!judge_output(invocation, situation.family) ||
        !check_pipeline_fits(invocation, &situation) ||
        !check_together(&invocation->model, &situation))
        return exit_with(EXIT_USAGE);
    return question.options.count ? ask_mount(&situation.mount, &question, NULL) : EXIT_OK;
}
