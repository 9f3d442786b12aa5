#include "cli/commands.h"

#include "cli/suggest.h"
#include "cli/target.h"
#include "format/locate/folder.h"
#include "ops/verbs.h"

extern const struct command ls_command, check_command, diff_command, report_command,
    convert_command, lora_command, unpack_command, pack_command;

/* Each also has a row in the overview, in help.c. */
// clang-format off
static const struct command *const commands[] = {
    &mount_command, &umount_command,
    VERBS(VERB_ADDRESS)
    &ls_command, &check_command, &diff_command, &report_command,
    &convert_command, &lora_command,
    &unpack_command, &pack_command,
};
// clang-format on

const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (str_eq(name, commands[i]->name))
            return commands[i];
    return NULL;
}

const struct command *command_at(size_t position)
{
    return position < COUNT_OF(commands) ? commands[position] : NULL;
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
