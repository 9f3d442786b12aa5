#include "cli/options.h"

#include <strings.h>

#include "base/text.h"
#include "cli/suggest.h"
#include "format/safetensors.h"

enum action {
    SET_FLAG,
    SET_TEXT, /* which may be empty */
    SET_PATH,
    SET_SIZE,
    SET_NUMBER,
    SET_OCTAL,
    CLEAR_FLAG,
    CACHE_ON,
    CACHE_OFF,
    SET_MAX_READ,
    PASS_ON, /* to libfuse */
};

#define FIELD(name) offsetof(struct invocation, name)
#define MODEL(name, action, field)                            \
    {                                                         \
        name, TAKES_MODEL_OPTIONS, action, FIELD(model.field) \
    }
#define MOUNT(name, action, field)                      \
    {                                                   \
        name, TAKES_MOUNT_OPTIONS, action, FIELD(field) \
    }
#define OTHER(name, action)                  \
    {                                        \
        name, TAKES_MOUNT_OPTIONS, action, 0 \
    }

static const struct option {
    const char *name;
    unsigned needs;
    enum action action;
    size_t field;
} options[] = {
    MODEL("ro", SET_FLAG, read_only),
    MODEL("rw", CLEAR_FLAG, read_only),
    MODEL("tree", SET_FLAG, tree),
    MODEL("backup", SET_FLAG, backup),
    MODEL("repair", SET_FLAG, repair),
    MODEL("output", SET_PATH, output),
    MODEL("stage", SET_PATH, stage),
    MODEL("shard_size", SET_SIZE, shard_size),
    MODEL("key", SET_TEXT, checkpoint.key),
    MODEL("untie", SET_FLAG, checkpoint.untie),
    MOUNT("nonempty", SET_FLAG, nonempty),
    MOUNT("debug", SET_FLAG, session.debug),
    MOUNT("uid", SET_NUMBER, owner),
    MOUNT("gid", SET_NUMBER, group),
    MOUNT("umask", SET_OCTAL, umask),
    OTHER("kernel_cache", CACHE_ON),
    OTHER("direct_io", CACHE_OFF),
    OTHER("max_read", SET_MAX_READ),
    OTHER("allow_other", PASS_ON),
    OTHER("allow_root", PASS_ON),
    OTHER("auto_unmount", PASS_ON),
    OTHER("fsname", PASS_ON),
    OTHER("exec", PASS_ON),
    OTHER("noexec", PASS_ON),
    OTHER("sync", PASS_ON),
    OTHER("async", PASS_ON),
    OTHER("dirsync", PASS_ON),
    OTHER("noatime", PASS_ON),
    OTHER("context", PASS_ON),
    OTHER("fscontext", PASS_ON),
    OTHER("defcontext", PASS_ON),
    OTHER("rootcontext", PASS_ON),
};

/* mount(8) adds these, or they tune what stfs chooses for itself. */
static const char *const ignored[] = {
    "atime",
    "relatime",
    "norelatime",
    "strictatime",
    "nostrictatime",
    "diratime",
    "nodiratime",
    "lazytime",
    "nolazytime",
    "dev",
    "nodev",
    "suid",
    "nosuid",
    "defaults",
    "auto",
    "noauto",
    "user",
    "nouser",
    "users",
    "owner",
    "group",
    "nofail",
    "_netdev",
    "comment",
    "subtype",
    "default_permissions",
    "clone_fd",
    "max_threads",
    "max_idle_threads",
    "auto_cache",
    "attr_timeout",
    "entry_timeout",
    "negative_timeout",
};

/* 5G and 5GB are powers of ten, as for transformers; 5Gi and 5GiB are powers of two. */
static bool parse_size(const char *text, uint64_t *size)
{
    static const char prefixes[] = "kmgt";
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double amount = strtod(text, &end);
    const char *unit = text + digits + strspn(text + digits, " ");
    const char *prefix = *unit ? strchr(prefixes, *unit | 0x20) : NULL;
    unit += prefix != NULL;
    bool binary = prefix && (*unit | 0x20) == 'i';
    unit += binary;
    for (const char *power = prefixes; prefix && power <= prefix; power++)
        amount *= binary ? 1024 : 1000;
    if (!digits || end != text + digits || (*unit && strcasecmp(unit, "b") != 0) || amount < 1 ||
        amount > 1e18)
        return FAIL(EINVAL, "\"%s\" is not a size such as 5G, 500M or 2GiB", text);
    *size = (uint64_t)(amount + 0.5);
    return true;
}

static bool parse_number(const char *text, int base, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, base);
    return (!*end && *text != '-' && *number < UINT32_MAX) ||
           FAIL(EINVAL, "\"%s\" is not a valid number", text);
}

/* The shell leaves a ~ after = alone. */
static const char *expand_home(const char *path, struct arena *arena)
{
    const char *home = getenv("HOME");
    return home && starts_with(path, "~/") ? arena_printf(arena, "%s%s", home, path + 1) : path;
}

static bool apply(struct invocation *invocation, const struct option *option, const char *whole,
                  const char *value)
{
    void *field = (char *)invocation + option->field;
    bool wants_value = (option->action >= SET_TEXT && option->action <= SET_OCTAL) ||
                       option->action == SET_MAX_READ;
    bool has_value = value && (*value || option->action == SET_TEXT);
    if (option->action != PASS_ON && (wants_value ? !has_value : value != NULL))
        return FAIL(EINVAL, wants_value ? "it needs a value after =" : "it takes no value");
    uint64_t number;
    switch (option->action) {
    case SET_FLAG:
    case CLEAR_FLAG:
        *(bool *)field = option->action == SET_FLAG;
        return true;
    case SET_TEXT:
        *(const char **)field = value;
        return true;
    case SET_PATH:
        return (*(const char **)field = expand_home(value, &invocation->arena));
    case SET_SIZE:
        return parse_size(value, field);
    case SET_NUMBER:
    case SET_OCTAL:
        return parse_number(value, option->action == SET_OCTAL ? 8 : 10, field);
    case CACHE_ON:
    case CACHE_OFF:
        invocation->session.cache = option->action == CACHE_ON ? CACHE_ALWAYS : CACHE_NEVER;
        return true;
    case SET_MAX_READ:
        if (!parse_number(value, 10, &number))
            return false;
        invocation->session.max_read = (unsigned)number;
        break;
    case PASS_ON:
        break;
    }
    return VEC_PUSH(&invocation->session.libfuse_options, whole);
}

static bool parse_option(struct invocation *invocation, const char *whole, bool follows_path)
{
    size_t length = strcspn(whole, "=");
    const char *name = arena_copy(&invocation->arena, whole, length);
    struct suggestion suggestion = {0};
    if (!name)
        return false;
    for (const struct option *option = options; option < options + COUNT_OF(options); option++) {
        suggest(&suggestion, name, option->name);
        if (!str_eq(name, option->name))
            continue;
        if (!(invocation->command->takes & option->needs))
            return FAIL(EINVAL, "-o %s is only for mounting", name);
        return apply(invocation, option, whole, whole[length] ? whole + length + 1 : NULL) ||
               FAIL_IN("-o %s", name);
    }
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        if (str_eq(name, ignored[i]) || strncasecmp(name, "x-", 2) == 0)
            return true;
    error_set(EINVAL, "unknown option -o %s", whole);
    if (suggestion.word)
        return FAIL_HINT("did you mean %s?", suggestion.word);
    return follows_path && FAIL_HINT("write a comma in a path as \\, (inside quotes)");
}

bool parse_options(struct invocation *invocation, const char *list)
{
    for (bool follows_path = false; *list; list += *list == ',') {
        char *option = arena_strdup(&invocation->arena, list), *end = option;
        if (!option)
            return false;
        for (; *list && *list != ','; list++) {
            list += *list == '\\' && (list[1] == ',' || list[1] == '\\');
            *end++ = *list;
        }
        *end = '\0';
        if (*option && !parse_option(invocation, option, follows_path))
            return false;
        follows_path = starts_with(option, "output=") || starts_with(option, "stage=");
    }
    return true;
}

bool check_options(const struct invocation *invocation)
{
    const struct model_options *model = &invocation->model;
    if (model->read_only && model->output)
        return FAIL(EINVAL, "-o ro writes nothing, so it cannot go with output=");
    if (model->shard_size && (!model->output || ends_with(model->output, SAFETENSORS_SUFFIX)))
        return FAIL(EINVAL, "-o shard_size needs a folder as the output: a path that does not end "
                            "in " SAFETENSORS_SUFFIX);
    return true;
}

bool check_reading_options(const struct invocation *invocation)
{
    const struct model_options *model = &invocation->model;
    return !(model->tree || model->backup || model->repair || model->output || model->stage ||
             model->shard_size) ||
           FAIL(EINVAL, "%s takes only -o key= and -o untie", invocation->command->name);
}

bool take_output_operand(struct invocation *invocation)
{
    if (invocation->model.output)
        return FAIL(EINVAL, "%s takes its output as an argument, not as -o output",
                    invocation->command->name);
    invocation->model.output = invocation->operands.items[1];
    return check_options(invocation);
}
