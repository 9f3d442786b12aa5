#include "cli/complete.h"

#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/offers.h"
#include "cli/option_table.h"

#define WIDE_DTYPES "F64 F32 F16 BF16"
#define CAST_DTYPES WIDE_DTYPES " F8_E4M3 F8_E5M2 F8_E4M3FNUZ F8_E5M2FNUZ F8_E8M0"

/* The parameters and -o options whose values are few. The first row that fits counts. */
static const struct choices {
    const char *command; /* NULL for any */
    const char *name, *values;
} choices[] = {
    {"cast", "DTYPE", CAST_DTYPES " Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q4_K Q5_K Q6_K"},
    {"convert", "--dtype", CAST_DTYPES " Q8_0 Q4_0 Q4_K_M Q5_K_M Q6_K"},
    {"lora", "--dtype", "F32 F16 BF16"},
    {NULL, "--dtype", WIDE_DTYPES},
    {NULL, "SCHEME", "fp8 int8 int4 nvfp4 mxfp4 fp8-block nf4 mlx-4 mlx-8 comfy-fp8 comfy-nvfp4"},
    {NULL, "--method", "mean slerp task_arithmetic ties dare_linear dare_ties"},
    {NULL, "--experts", "rank_major grouped_by_expert plain transposed"},
    {NULL, "--format", "peft kohya diffusers"},
    {NULL, "dequantize", WIDE_DTYPES},
    {NULL, "accept", "all config values scales adapter sharing"},
};

static bool offer_values(struct offers *offers, const struct command *command, const char *name)
{
    for (const struct choices *row = choices; row < choices + COUNT_OF(choices); row++) {
        if (str_eq(row->name, name) && (!row->command || str_eq(row->command, command->name))) {
            offer_choices(offers, row->values);
            return true;
        }
    }
    return false;
}

static void skip_past_last(struct offers *offers, char mark)
{
    const char *found = strrchr(offers->typed, mark);
    offers->typed = found ? found + 1 : offers->typed;
}

static void offer_option(struct offers *offers, const struct invocation *invocation,
                         const struct mount_option *option)
{
    const struct command *command = invocation->command;
    enum family family = invocation->request.commit ? FAMILY_SAVE : command->family;
    enum treatment treatment = option_treatment(option, family, command == &umount_command);
    enum value_kind kind = option->setting.kind;
    AUTO_BUF struct buf purpose = {0};
    char text[64];
    if (treatment == REFUSED || treatment == IF_REPEATED || kind == FOR_MOUNT_8 ||
        kind == FOR_TUNING)
        return;
    snprintf(text, sizeof text, "-o %s", option->name);
    buf_flag_purpose(&purpose, command, text);
    if (!purpose.length)
        buf_flag_purpose(&purpose, &mount_command, text);
    snprintf(text, sizeof text, "%s%s", option->name, kind >= FIRST_NEEDING_VALUE ? "=" : "");
    offer(offers, text, purpose.data);
}

static void offer_options(struct offers *offers, struct invocation *invocation)
{
    skip_past_last(offers, ',');
    size_t length = strcspn(offers->typed, "=");
    if (!offers->typed[length]) {
        for (size_t i = 0; option_at(i); i++)
            offer_option(offers, invocation, option_at(i));
        return;
    }
    const char *name = arena_copy(&invocation->arena, offers->typed, length), *similar;
    const struct mount_option *option = name ? option_find(name, &similar) : NULL;
    if (!option)
        return;
    offers->typed += length + 1;
    if (option->setting.kind == AS_WARNING_KINDS)
        skip_past_last(offers, '+');
    offers->takes_files = option->setting.kind == AS_PATH;
    offer_values(offers, invocation->command, name);
}

static void offer_flag(void *context, const struct command *command, const char *name)
{
    AUTO_BUF struct buf purpose = {0};
    buf_flag_purpose(&purpose, command, name);
    offer(context, name, purpose.data);
}

/* That of `graft` is the model that it takes from, and that of `lora` its base or first input. */
static const char *model_of_globs(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    const string_list *operands = &invocation->operands;
    bool is_second =
        command->parameters->kind == PARAMETER_MODEL && !parameter_is_flag(command->parameters);
    return operands->count > is_second ? operands->items[is_second] : NULL;
}

/* What is no name may be a tensor's path in a mount, or a model's. */
static void offer_tensors(struct offers *offers, const struct invocation *invocation)
{
    const char *model = model_of_globs(invocation);
    if (model)
        offer_names(offers, TENSOR_NAMES, model, invocation->model.source);
    offers->takes_files = !offers->lines.length;
}

static void offer_part(struct offers *offers, struct invocation *invocation)
{
    const char *typed = offers->typed, *mark = strstr(typed, SOURCE_MARK);
    if (!mark) {
        offer_tensors(offers, invocation);
        return;
    }
    const char *other = arena_copy(&invocation->arena, typed, (size_t)(mark - typed));
    offers->typed = mark + strlen(SOURCE_MARK);
    if (other)
        offer_names(offers, TENSOR_NAMES, other, (struct source_options){0});
}

static void offer_argument(struct offers *offers, struct invocation *invocation,
                           struct parameter parameter)
{
    const char *typed = offers->typed, *equals = strchr(typed, '=');
    if (offer_values(offers, invocation->command, parameter.name))
        return;
    if (str_eq(invocation->command->name, "meta") && !equals && invocation->operands.count) {
        offer_names(offers, METADATA_KEYS, invocation->operands.items[0], invocation->model.source);
    } else if (parameter.kind == PARAMETER_GLOB || has_word("--only --except", parameter.name)) {
        offer_tensors(offers, invocation);
    } else if (parameter.kind == PARAMETER_BINDING && equals) {
        offers->typed = equals + 1;
        offer_part(offers, invocation);
    } else if (parameter.kind == PARAMETER_PART && !str_eq(parameter.name, "LIST")) {
        offer_part(offers, invocation);
    } else if (*typed == '@' || strstr(typed, "=@")) {
        offers->typed = strchr(typed, '@') + 1;
        offers->takes_files = true;
    } else {
        offers->takes_files = parameter.kind == PARAMETER_MODEL ||
                              parameter.kind == PARAMETER_ADAPTER ||
                              has_word("LIST B", parameter.name);
    }
}

static void offer_operand(struct offers *offers, struct invocation *invocation)
{
    size_t position = 1, due = invocation->operands.count;
    PARAMETER_EACH (parameter, invocation->command) {
        if (!due || parameter_is_flag(parameter) || (position++ < due && !parameter->repeats))
            continue;
        offer_argument(offers, invocation, *parameter);
        return;
    }
    offers->takes_files = due < invocation->command->max_operands;
}

static void offer_flag_value(struct offers *offers, struct invocation *invocation, const char *flag)
{
    struct parameter found = {flag};
    PARAMETER_EACH (parameter, invocation->command)
        if (str_eq(parameter->name, flag))
            found = *parameter;
    if (str_eq(flag, "-o"))
        offer_options(offers, invocation);
    else
        offer_argument(offers, invocation, found);
}

/* `before` has the words before the one at the cursor, but for the command. */
static void offer_after(struct offers *offers, struct invocation *invocation, char **before,
                        size_t count)
{
    const char *word = offers->word, *equals = strchr(word, '=');
    const char *flag =
        count && flag_needs_value(invocation, before[count - 1]) ? before[--count] : NULL;
    before[count] = NULL;
    if (!parse_arguments(invocation, before))
        return;
    if (!flag && starts_with(word, "--") && equals) {
        flag = arena_copy(&invocation->arena, word, (size_t)(equals - word));
        offers->typed = equals + 1;
    }
    if (flag) {
        offer_flag_value(offers, invocation, flag);
    } else if (*word == '-') {
        visit_flags(invocation->command, offer_flag, offers);
        offer(offers, "-o", "options, with commas between them");
    } else {
        offer_operand(offers, invocation);
    }
}

enum exit_status complete(char **words)
{
    size_t count = 0;
    while (words[count])
        count++;
    if (!count)
        return exit_refusing(COMPLETE_FLAG " needs the words of a command line");
    struct offers offers = {words[count - 1], words[count - 1]};
    const struct command *named = count > 1 ? find_command(words[0]) : NULL;
    CLEANUP(invocation_free) struct invocation invocation = {named ? named : &mount_command};
    size_t first = named != NULL;
    for (size_t i = 0; count == 1 && command_at(i); i++)
        offer(&offers, command_at(i)->name, command_purpose(command_at(i)));
    offer_after(&offers, &invocation, words + first, count - 1 - first);
    if (offers.takes_files)
        buf_printf(&offers.lines, "files\t%.*s\n", (int)(offers.typed - offers.word), offers.word);
    else
        buf_str(&offers.lines, "words\n");
    terminal_pass_output();
    enum exit_status status = exit_printing(&offers.lines, EXIT_OK);
    buf_free(&offers.lines);
    return status;
}
