#include "draft/warning.h"

#include "base/text.h"

static const char *const names[WARNING_KINDS] = {
    [WARNING_CONFIG] = "config",   [WARNING_VALUES] = "values",   [WARNING_SCALES] = "scales",
    [WARNING_ADAPTER] = "adapter", [WARNING_SHARING] = "sharing",
};

const char *warning_name(enum warning_kind kind)
{
    assert(kind < WARNING_KINDS);
    return names[kind];
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

/* Returns WARNING_KINDS for any other word. */
static enum warning_kind kind_named(const char *text, size_t length)
{
    enum warning_kind kind = 0;
    while (kind < WARNING_KINDS && !is_word(text, length, names[kind]))
        kind++;
    return kind;
}

bool warning_set_parse(warning_set *set, const char *text)
{
    for (;; text++) {
        size_t length = strcspn(text, "+");
        enum warning_kind kind = kind_named(text, length);
        if (kind == WARNING_KINDS && !is_word(text, length, "all"))
            return FAIL(EINVAL,
                        "\"%.*s\" is no kind of warning; give config, values, scales, adapter or "
                        "sharing, joined by +, or all",
                        (int)length, text);
        *set |= kind == WARNING_KINDS ? ALL_WARNINGS : warning_bit(kind);
        text += length;
        if (!*text)
            return true;
    }
}

void buf_warning_set(struct buf *out, warning_set set)
{
    const char *joint = "";
    for (enum warning_kind kind = 0; kind < WARNING_KINDS; kind++) {
        if (!(set & warning_bit(kind)))
            continue;
        buf_printf(out, "%s%s", joint, names[kind]);
        joint = "+";
    }
}

#define NONFINITE "nonfinite"

/* That line always comes first. */
bool notes_are_unchecked(const char *notes)
{
    return notes && is_word(notes, strcspn(notes, "\n"), NOTES_UNCHECKED);
}

bool notes_next(const char **notes, struct note *note)
{
    const char *line = *notes;
    if (notes_are_unchecked(line))
        line += strlen(NOTES_UNCHECKED) + !str_eq(line, NOTES_UNCHECKED);
    if (!line || !*line)
        return false;
    const char *end = strchrnul(line, '\n');
    size_t label = strcspn(line, "\t\n");
    *note = (struct note){kind_named(line, label), is_word(line, label, NONFINITE)};
    bool has_label = line[label] == '\t' && (note->kind != WARNING_KINDS || note->is_of_nonfinite);
    /* Only views wrote notes without a label, and those are about values too. */
    if (!has_label || note->is_of_nonfinite)
        note->kind = WARNING_VALUES;
    note->message = has_label ? line + label + 1 : line;
    note->length = (size_t)(end - note->message);
    *notes = end + (*end == '\n');
    return true;
}

static bool add_note(const char **notes, struct note new, struct arena *arena)
{
    struct note old;
    for (const char *rest = *notes; notes_next(&rest, &old);)
        if (old.kind == new.kind &&
            old.length == new.length &&memcmp(old.message, new.message, new.length) == 0)
            return true;
    const char *longer = arena_printf(
        arena, "%s%s%s\t%.*s", *notes ? *notes : "", *notes ? "\n" : "",
        new.is_of_nonfinite ? NONFINITE : names[new.kind], (int)new.length, new.message);
    if (longer)
        *notes = longer;
    return longer;
}

static bool add_escaped(const char **notes, struct note note, struct arena *arena)
{
    /* A name from a model could otherwise end the line, and start a note of another kind. */
    AUTO_BUF struct buf line = {0};
    buf_printable(&line, note.message);
    if (!buf_ok(&line))
        return false;
    note.message = line.data;
    note.length = line.length;
    return add_note(notes, note, arena);
}

bool notes_add(const char **notes, enum warning_kind kind, const char *message, struct arena *arena)
{
    return add_escaped(notes, (struct note){kind, false, message}, arena);
}

bool notes_add_nonfinite(const char **notes, const char *message, struct arena *arena)
{
    return add_escaped(notes, (struct note){WARNING_VALUES, true, message}, arena);
}

bool notes_join(const char **notes, const char *more, struct arena *arena)
{
    struct note note;
    if (notes_are_unchecked(more) && !notes_are_unchecked(*notes)) {
        *notes = *notes ? arena_printf(arena, NOTES_UNCHECKED "\n%s", *notes) : NOTES_UNCHECKED;
        if (!*notes)
            return false;
    }
    while (notes_next(&more, &note))
        if (!add_note(notes, note, arena))
            return false;
    return true;
}
