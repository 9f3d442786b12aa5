#include "cli/help.h"

#include "base/terminal.h"
#include "cli/commands.h"

/* The commands by their jobs. A row without a command is a heading. */
static const struct row {
    const char *command, *text;
} overview[] = {
    {NULL, "MOUNT AND SAVE"},
    {"mount", "show a model as a directory"},
    {"umount", "save the staged edits, and unmount"},
    {"commit", "save them without unmounting"},
    {NULL, "LOOK"},
    {"ls", "list the tensors"},
    {"check", "validate a model, and find NaN and Inf"},
    {"diff", "compare two models"},
    {"report", "draw a model, or its changes, on one web page"},
    {"status", "list the staged edits, and what would stop a commit"},
    {NULL, "CHANGE THE VALUES"},
    {"merge", "merge an adapter, or other models"},
    {"calc", "compute tensors by a formula"},
    {"cast", "convert tensors to another dtype"},
    {"quantize", "quantise for vLLM, transformers, MLX or ComfyUI"},
    {"dequantize", "make quantised weights dense again"},
    {NULL, "CHANGE THE STRUCTURE"},
    {"layers", "keep, drop, repeat or reorder layers"},
    {"experts", "prune, fuse or split experts"},
    {"tokens", "add tokens"},
    {"graft", "take tensors from another model"},
    {"set", "cut, join or transpose tensors"},
    {"rename", "rename tensors by a regular expression"},
    {"rm", "remove tensors"},
    {"meta", "print or set metadata"},
    {NULL, "GO BACK"},
    {"log", "list the steps since the last commit"},
    {"undo", "take back steps"},
    {"redo", "make undone steps again"},
    {"discard", "drop the staged edits, or those of some tensors"},
    {NULL, "WRITE A NEW FILE OR FOLDER"},
    {"convert", "write any model as safetensors or GGUF"},
    {"lora", "make an adapter of adapters or fine-tunes"},
    {"unpack", "write the files of a mount into a plain folder"},
    {"pack", "build a model from such a folder"},
};

#define INTRODUCTION                                                                            \
    "stfs mounts a safetensors or GGUF model as a directory, with two files for each tensor.\n" \
    "Edits are staged, so you can try and undo them. Unmounting saves them atomically.\n"

const char *command_purpose(const struct command *command)
{
    for (const struct row *row = overview; row < overview + COUNT_OF(overview); row++)
        if (row->command && str_eq(row->command, command->name))
            return row->text;
    return command->summary;
}

/* An option's text goes on far to the right, and a paragraph at the margin. */
static bool goes_on(const char *line, const char *next)
{
    enum { DEEPEST_START = 6 };
    if (strspn(next, " ") > DEEPEST_START)
        return next[-2] != ']';
    return !strchr(" \n", *line) && !strchr(" \n", *next) && next[-2] != ':';
}

static size_t longest_line(const char *text)
{
    size_t longest = 0;
    for (const char *end; (end = strchr(text, '\n')); text = end + 1)
        longest = (size_t)max_u64(longest, (size_t)(end - text));
    return longest;
}

/* A text that is too wide has its lines joined, to be broken anew. An example stays one line. */
static void print_lines(FILE *stream, const char *text)
{
    size_t width = terminal_width(stream);
    bool is_too_wide = width && longest_line(text) > width;
    AUTO_BUF struct buf joined = {0};
    for (const char *line = text, *next; *line; line = next) {
        next = strchr(line, '\n') + 1;
        const char *start = joined.length ? line + strspn(line, " ") : line;
        bool is_continued = is_too_wide && goes_on(line, next);
        buf_add(&joined, start, (size_t)(next - start - 1));
        buf_char(&joined, is_continued ? ' ' : '\n');
        if (is_continued || joined.failed)
            continue;
        if (starts_with(line, "  stfs ") || starts_with(line, "  fusermount3 "))
            fputs(joined.data, stream);
        else
            terminal_print(stream, joined.data);
        buf_truncate(&joined, 0);
    }
}

/* A terminal gets what fits on a screen, and a pager or a search all of it. */
void print_overview(FILE *stream)
{
    bool is_brief = terminal_width(stream);
    AUTO_BUF struct buf text = {0};
    buf_str(&text, INTRODUCTION);
    buf_str(&text,
            is_brief ? "\nUsage: stfs SOURCE MOUNTPOINT, or stfs COMMAND ...\n" : "\nUsage:\n");
    for (const struct row *row = overview; row < overview + COUNT_OF(overview); row++) {
        const struct command *command = row->command ? find_command(row->command) : NULL;
        if (!row->command)
            buf_printf(&text, "\n%s\n", row->text);
        else if (command && is_brief)
            buf_printf(&text, "  %-12s%s\n", command->name, row->text);
        else if (command)
            buf_printf(&text, "  stfs %s\n      %s\n", command->synopsis, command->summary);
    }
    if (is_brief)
        buf_str(
            &text,
            "\n`stfs COMMAND --help` explains each. That of `mount` says what a mount shows.\n");
    else
        buf_printf(&text, "\n%s\n`stfs COMMAND --help` explains each of the others.\n",
                   mount_command.help);
    print_lines(stream, buf_ok(&text) ? text.data : INTRODUCTION);
}

/* A break must not part a flag from its value, so it falls only outside brackets. */
static void print_synopsis(FILE *stream, const struct command *command)
{
    size_t width = terminal_width(stream), column = strlen("Usage: stfs"), depth = 0;
    int indent = (int)(column + 1 + strlen(command->name));
    fputs("Usage: stfs", stream);
    for (const char *word = command->synopsis, *end; *word; word = end + (*end == ' ')) {
        for (end = word; *end && (depth || *end != ' '); end++)
            depth = depth + (strchr("[(", *end) != NULL) - (strchr("])", *end) != NULL);
        size_t length = (size_t)(end - word);
        if (width && column + 1 + length > width) {
            fprintf(stream, "\n%*s", indent, "");
            column = (size_t)indent;
        }
        fprintf(stream, " %.*s", (int)length, word);
        column += 1 + length;
    }
    fputc('\n', stream);
}

void print_help(const struct command *command)
{
    AUTO_BUF struct buf text = {0};
    print_synopsis(stdout, command);
    buf_printf(&text, "\n%s\n\n%s", command->summary, command->help);
    print_lines(stdout, buf_ok(&text) ? text.data : command->help);
}

void print_usage(const struct command *command)
{
    print_synopsis(stderr, command);
    fprintf(stderr, "Try `stfs %s --help`.\n", command->name);
}

void buf_flag_purpose(struct buf *out, const struct command *command, const char *flag)
{
    for (const char *line = command->help; *line; line = strchr(line, '\n') + 1) {
        bool has_letter = starts_with(line, "  -") && starts_with(line + strlen("  -n"), ", ");
        const char *at = line + (has_letter ? strlen("  -n, ") : strspn(line, " "));
        if (at == line || !starts_with(at, flag) || !strchr(" =[", at[strlen(flag)]))
            continue;
        const char *text = strstr(at, "  ");
        if (!text)
            return;
        text += strspn(text, " ");
        size_t length = strcspn(text, ";(\n");
        const char *comma = memrchr(text, ',', length);
        if (comma && text[length] == '\n' && goes_on(line, text + length + 1))
            length = (size_t)(comma - text);
        buf_add(out, text, length - (length && text[length - 1] == ' '));
        return;
    }
}
