#include "base/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define BOLD "\033[1m"
#define RED "\033[31m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"
#define NOTICE_START "stfs: "

/* Each is how a line starts. */
static const struct label {
    const char *text, *colour;
} labels[] = {
    {"problem   ", RED},
    {"error     ", RED},
    {"lost      ", RED},
    {"warning   ", YELLOW},
    {NOTICE_START "warning: ", YELLOW},
};

static bool passes_output;

void terminal_pass_output(void)
{
    passes_output = true;
}

size_t terminal_width(FILE *stream)
{
    struct winsize size;
    int fd = fileno(stream);
    return isatty(fd) && ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

size_t count_characters(const char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += ((unsigned char)text[i] & 0xC0) != 0x80;
    return count;
}

static bool wants_colour(void)
{
    const char *refusal = getenv("NO_COLOR"), *kind = getenv("TERM");
    return !(refusal && *refusal) && kind && !str_eq(kind, "dumb");
}

/* A command or a name in quotes is one word, so that it can be copied. */
static const char *word_end(const char *at, const char *end)
{
    const char *closing = strchr("`\"'", *at) ? memchr(at + 1, *at, (size_t)(end - at - 1)) : NULL;
    at = closing ? closing : at;
    while (at < end && *at != ' ')
        at++;
    return at;
}

/* Where the last column starts that leaves half of the width, in a line that is wider. */
static size_t find_indent(const char *line, size_t width)
{
    size_t margin = strspn(line, " ");
    for (size_t at = width / 2; at > margin + 2; at--)
        if (line[at] != ' ' && line[at - 1] == ' ' && line[at - 2] == ' ')
            return at;
    if (starts_with(line, NOTICE_START))
        return strlen(NOTICE_START);
    return (size_t)min_u64(margin, width / 2);
}

static void add_wrapped(struct buf *out, const char *line, const char *end, size_t width)
{
    if (count_characters(line, (size_t)(end - line)) <= width) {
        buf_add(out, line, (size_t)(end - line));
        return;
    }
    size_t indent = find_indent(line, width), column = 0;
    for (const char *at = line, *next; at < end; at = next) {
        const char *word = at + strspn(at, " ");
        next = word < end ? word_end(word, end) : end;
        size_t spaces = (size_t)(word - at), length = count_characters(word, (size_t)(next - word));
        /* A word that is wider than a line is left to the terminal, and so stays one piece. */
        if (column > indent && column + spaces + length > width) {
            buf_char(out, '\n');
            column = 0;
            spaces = indent;
        }
        buf_fill(out, ' ', spaces);
        buf_add(out, word, (size_t)(next - word));
        column += spaces + length;
    }
}

static bool is_heading(const char *line, size_t length)
{
    size_t start = strspn(line, " ");
    return start < length && line[start] >= 'A' && line[start] <= 'Z' &&
           strspn(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ2/, ") == length;
}

static void print_in_colour(FILE *stream, const char *line)
{
    size_t length = strlen(line) - ends_with(line, "\n");
    const char *colour = is_heading(line, length) ? BOLD : NULL;
    for (const struct label *label = labels; label < labels + COUNT_OF(labels); label++) {
        if (!starts_with(line, label->text))
            continue;
        colour = label->colour;
        length = strlen(label->text);
    }
    if (colour)
        fprintf(stream, "%s%.*s" PLAIN "%s", colour, (int)length, line, line + length);
    else
        fputs(line, stream);
}

void terminal_print(FILE *stream, const char *text)
{
    size_t width = stream == stdout && passes_output ? 0 : terminal_width(stream);
    bool has_colour = width && wants_colour();
    AUTO_BUF struct buf line = {0};
    while (width && *text) {
        const char *end = strchrnul(text, '\n');
        buf_truncate(&line, 0);
        add_wrapped(&line, text, end, width);
        buf_str(&line, *end ? "\n" : "");
        if (line.failed)
            break;
        if (has_colour)
            print_in_colour(stream, line.data);
        else
            fputs(line.data, stream);
        text = end + (*end != '\0');
    }
    fputs(text, stream);
}
