/*
 * What a command is. A verb is one that works on a workspace, whether a daemon holds that or the
 * command itself does. A new verb is a `struct command` in a file of this layer, and a row in
 * verbs.h.
 */
#pragma once

#include "base/text.h"
#include "ops/exit.h"
#include "ops/request.h"

#define TARGET_HELP \
    "TARGET is a mountpoint, or a SOURCE with the -o stage= or -o output= that its mount had.\n"
#define GLOB_HELP                                                              \
    "A GLOB is a pattern for tensor names, or a tensor's path in the mount.\n" \
    "  --except GLOB   leave the matching tensors alone; it can be repeated\n" \
    "  -n, --dry-run   only say what would change\n"
#define COMMIT_HELP "  --commit        save at once, and take the options of `stfs commit`\n"
#define FOLD_HELP                                                                            \
    "On a terminal, a change to many tensors is one line. --fold gives a line to each run\n" \
    "of like names, and --no-fold to each name, as a pipe does.\n"

/* Commands that treat the -o options alike. Each is a column of the table in option_table.c. */
enum family {
    FAMILY_MOUNT,
    FAMILY_SAVE, /* commits the edits of a TARGET */
    FAMILY_EDIT, /* shows or changes the edits of a TARGET, and saves nothing */
    FAMILY_READ, /* reads its required operands, each a SOURCE or a mountpoint */
    FAMILY_CONVERT,
    FAMILY_UNPACK,
    FAMILY_PACK,
    FAMILY_COUNT,
};

/* A daemon has another working directory, so the command resolves what may be a path. */
enum parameter_kind {
    PARAMETER_TEXT,
    PARAMETER_SWITCH,  /* a flag without a value */
    PARAMETER_GLOB,    /* its values join the request's `globs` */
    PARAMETER_PART,    /* a tensor or a part; see `part_paths` and `part_models` */
    PARAMETER_BINDING, /* NAME=VALUE, where VALUE is such a part, a model or a .npy file */
    PARAMETER_FORMULA, /* the second operand, which may start with a minus sign */
    PARAMETER_MODEL,   /* becomes the absolute path of its file; -o options say how to open it */
    PARAMETER_ADAPTER, /* becomes the absolute path of its file */
};

/*
 * A flag of one command, such as "--axis", or an operand after the first, such as "DTYPE". Operands
 * are filled in order. A daemon goes by the name, so one that has been released keeps its meaning.
 */
struct parameter {
    const char *name;
    enum parameter_kind kind;
    bool repeats; /* such an operand takes all that are left */
};

static inline bool parameter_is_flag(const struct parameter *parameter)
{
    return *parameter->name == '-';
}

static inline bool parameter_has_parts(const struct parameter *parameter)
{
    return parameter->kind == PARAMETER_PART || parameter->kind == PARAMETER_BINDING;
}

/* The PART in a value of such a parameter. */
static inline const char *parameter_part(const struct parameter *parameter, const char *given)
{
    const char *equals = parameter->kind == PARAMETER_BINDING ? strchr(given, '=') : NULL;
    return equals ? equals + 1 : given;
}

struct edit;
struct invocation;

struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const char *help; /* options and an example */
    size_t min_operands, max_operands;
    enum family family;
    bool reads_every_operand; /* in FAMILY_READ, not just the required ones */
    bool goes_back;     /* its `edit` gets no plan, and checks by itself whether it may edit */
    bool is_idempotent; /* a second run of its `edit` leaves what the first has made */
    const char *flags;  /* the shared ones that it takes, from cli/arguments.c, between spaces */
    struct parameter parameters[PARAMETERS_MAX];

    /* If set, it refuses wrong arguments in the command's process, before TARGET is opened. */
    bool (*prepare)(struct request *request);

    /* If set, it says whether its `edit` would only read the plan, as a read-only model allows. */
    bool (*only_reads)(const struct request *request);

    /* A command has one of these three. The first stages one step; see edit.h. */
    bool (*edit)(struct edit *edit);
    /* Takes the locks that it needs, appends its standard output, and gives all else as notices. */
    enum exit_status (*answer)(struct workspace *ws, const struct request *request,
                               struct buf *out);
    /* For one that is no verb. The options have passed judge_options() by then. */
    enum exit_status (*run)(struct invocation *invocation);

    const char *copy; /* what its `edit` makes of a model, if that is not "an edited" one */
};

/* Answers or edits, as the verb does. */
enum exit_status verb_run(const struct command *verb, struct workspace *ws,
                          const struct request *request, struct buf *out);

static inline bool command_has_flag(const struct command *command, const char *name)
{
    if (str_eq(name, "--commit"))
        return command->edit;
    return command->flags && has_word(command->flags, name);
}

static inline bool command_edits(const struct command *command, const struct request *request)
{
    return command->edit && !(command->only_reads && command->only_reads(request));
}

#define PARAMETER_EACH(parameter, command)                            \
    for (const struct parameter *(parameter) = (command)->parameters; \
         (parameter) < (command)->parameters + PARAMETERS_MAX && (parameter)->name; (parameter)++)
