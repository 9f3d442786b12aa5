#include "cli/commands.h"

#include "cli/suggest.h"
#include "cli/target.h"
#include "format/locate/folder.h"

/* One to a line, in the order of the overview. */
#define COMMANDS(X) \
    X(mount)        \
    X(umount)       \
    X(status)       \
    X(commit)       \
    X(discard)      \
    X(cast)         \
    X(set)          \
    X(rename)       \
    X(merge)        \
    X(log)          \
    X(undo)         \
    X(redo)         \
    X(ls)           \
    X(check)        \
    X(diff)         \
    X(convert)      \
    X(unpack)       \
    X(pack)

#define DECLARE(name) extern const struct command name##_command;
#define ADDRESS(name) &name##_command,
COMMANDS(DECLARE)
static const struct command *const commands[] = {COMMANDS(ADDRESS)};

const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (str_eq(name, commands[i]->name))
            return commands[i];
    return NULL;
}

void print_overview(FILE *stream)
{
    fputs("stfs mounts a safetensors model as a directory: each tensor is NAME.bin and NAME.json.\n"
          "Edits are staged, so you can try and undo them. Unmounting saves them atomically.\n"
          "\nUsage:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  stfs %s\n      %s\n", commands[i]->synopsis, commands[i]->summary);
    fprintf(stream, "\n%s\n`stfs COMMAND --help` explains each of the others.\n",
            mount_command.help);
}

/* `uncommit` and `remount` are no slips, so what saves or mounts needs a closer likeness. */
static const char *find_similar_command(const char *word)
{
    struct suggestion best = {0};
    for (size_t i = COUNT_OF(commands); i--;) {
        const struct command *command = commands[i];
        struct suggestion own = {0};
        suggest(&own, word, command->name);
        bool is_grave = command->family == FAMILY_MOUNT || command->family == FAMILY_SAVE;
        if (!is_grave || (own.distance <= 1 && word[0] == command->name[0]))
            suggest(&best, word, command->name);
    }
    return best.word;
}

static bool is_empty_mountpoint(const char *given)
{
    struct mount_entry mount;
    CLEANUP(listing_free) struct listing listing = {0};
    if (find_mount_at(given, &mount) || !io_list(given, &listing))
        return false;
    return !listing.names.count;
}

bool is_released_mount_call(char **arguments)
{
    static const char first_commands[] =
        "mount umount status commit discard cast check diff convert unpack pack";
    if (has_word(first_commands, *arguments) || !path_exists(*arguments))
        return false;
    CLEANUP(invocation_free) struct invocation call = {&mount_command};
    if (!parse_arguments(&call, arguments) || call.operands.count != 2)
        return false;
    /* No command has a use for an empty folder as its only operand, or for -o nonempty. */
    return call.nonempty || is_empty_mountpoint(call.operands.items[1]);
}

/* Whether mounting would answer with advice on how to mount, or on how to unmount first. */
static bool is_no_mount_call(const string_list *operands)
{
    const char *word = operands->items[0];
    char model[PATH_MAX];
    struct mount_entry mount;
    if (strpbrk(word, "./:"))
        return false;
    if (!path_exists(word))
        return operands->count != 2 || !is_empty_mountpoint(operands->items[1]);
    if (operands->count < 2 || !find_mount_at(operands->items[1], &mount))
        return false;
    return !locate_model(model, word);
}

bool check_for_typo(const string_list *operands)
{
    const char *word = operands->items[0];
    const char *similar = path_exists(word) ? NULL : find_similar_command(word);
    if (similar && str_eq(similar, word))
        return FAIL(EINVAL, "the command comes first: stfs %s ...", word);
    if (similar)
        return FAIL(EINVAL, "\"%s\" is neither a command nor a file; did you mean `stfs %s`?", word,
                    similar);
    if (is_no_mount_call(operands))
        return FAIL(EINVAL,
                    "\"%s\" is neither a command nor a model; `stfs --help` lists the commands",
                    word);
    return true;
}
