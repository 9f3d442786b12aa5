#include "view/txt_import.h"

#include <stdio.h>

#include "base/text.h"
#include "tensor/convert.h"
#include "view/element_sink.h"
#include "view/txt_grid.h"
#include "view/txt_number.h"

enum {
    CHUNK_SIZE = 65536,
    MAX_WORD_LENGTH = 2000, /* the longest exact decimal of a double has 1,077 characters */
    QUOTED_LENGTH = 40,
    FORMATTED_TAIL = 5, /* ".1234" after every value is a program's doing */
};

/* A length that may be the same for all values so far. */
struct habit {
    uint64_t length;
    bool seen, broken;
};

struct line {
    uint64_t number, values;
    bool after_comma;    /* since the last value */
    bool split_by_blank; /* two values have no comma between them */
    bool doubtful_comma; /* one could be part of a number, as in 1,5 or 1,000 */
};

struct scanner {
    const struct spec *spec;
    struct losses *losses;
    struct element_sink *sink;
    uint64_t count, needed;
    struct line line;
    struct line odd_line; /* the first that holds values, but not one row of them */
    bool saw_whole_row;
    struct text_grid grid;
    char previous;
    char word[MAX_WORD_LENGTH + 1];
    size_t length;
    uint64_t last_end;     /* the offset of the separator behind the last value, plus one */
    bool last_was_integer; /* in its spelling */
    bool saw_doubtful_comma, saw_padding;
    struct habit tail;   /* from a value's point to its end */
    struct habit stride; /* from one value's end to the next one's */
};

static void habit_note(struct habit *habit, uint64_t length)
{
    if (habit->seen && habit->length != length)
        habit->broken = true;
    habit->seen = true;
    habit->length = length;
}

static bool falls_short(const struct habit *habit, uint64_t length)
{
    return habit->seen && !habit->broken && length < habit->length;
}

static bool fail_on_line(const struct scanner *scanner, const char *message)
{
    return FAIL(EINVAL, "line %" PRIu64 ": %s", scanner->line.number, message);
}

static bool fail_on_word(struct scanner *scanner, const char *complaint, const char *detail)
{
    AUTO_BUF struct buf quoted = {0};
    scanner->word[min_u64(scanner->length, QUOTED_LENGTH)] = '\0';
    buf_printable(&quoted, scanner->word);
    return buf_ok(&quoted) &&
           FAIL(EINVAL, "line %" PRIu64 ": \"%s%s\" %s%s", scanner->line.number, quoted.data,
                scanner->length > QUOTED_LENGTH ? "..." : "", complaint, detail);
}

static const char *advice_on(const char *word)
{
    if (strpbrk(word, ";|"))
        return "; separate values with spaces, tabs or commas, and write decimals with a point";
    if (strpbrk(word, "\"'[]"))
        return "; leave out quotes and brackets";
    for (; *word; word++)
        if ((unsigned char)*word >= 0x80)
            return "; use only ASCII digits, signs and spaces";
    return "; write only values such as -1.5, 2e-3 or nan, without headings or comments";
}

static bool fail_on_surplus(const struct scanner *scanner)
{
    return FAIL(EINVAL, "line %" PRIu64 ": more than the %" PRIu64 " value%s of %s; %s",
                scanner->line.number, scanner->needed, plural(scanner->needed),
                spec_label(scanner->spec).text,
                scanner->saw_doubtful_comma
                    ? "a comma separates values, so write 1,5 as 1.5 and 1,000 as 1000"
                    : "to change the shape, write a .npy file");
}

static size_t tail_length(const char *word)
{
    const char *point = strchr(word, '.');
    return point ? strlen(point) : 0;
}

static bool is_spelled_as_integer(const char *word)
{
    word += *word == '-' || *word == '+';
    return !word[strspn(word, "0123456789")];
}

/* How the word that ends at `end` sits among the ones before it. */
static void note_layout(struct scanner *scanner, uint64_t end)
{
    struct line *line = &scanner->line;
    uint64_t stride = end + 1 - scanner->last_end;
    bool padded = stride > scanner->length + 1;
    if (line->values && !line->after_comma)
        line->split_by_blank = true;
    if (line->after_comma && !padded && scanner->last_was_integer && is_digit(scanner->word[0]))
        line->doubtful_comma = scanner->saw_doubtful_comma = true;
    line->values++;
    line->after_comma = false;

    scanner->saw_padding |= padded;
    habit_note(&scanner->stride, stride);
    if (is_digit(scanner->word[scanner->length - 1]) || scanner->spec->dtype->kind == KIND_COMPLEX)
        habit_note(&scanner->tail, tail_length(scanner->word));
    scanner->last_end = end + 1;
    scanner->last_was_integer = is_spelled_as_integer(scanner->word);
}

static bool end_word(struct scanner *scanner, uint64_t end)
{
    if (!scanner->length)
        return true;
    scanner->word[scanner->length] = '\0';
    double element[2];
    enum number_result result = number_parse(scanner->spec->dtype, scanner->word, element);
    if (result == NUMBER_MALFORMED)
        return fail_on_word(scanner, "is not a number", advice_on(scanner->word));
    if (result == NUMBER_MISFIT)
        return fail_on_word(scanner, "does not fit the tensor's ", scanner->spec->dtype->name);
    scanner->losses->overflowed += result == NUMBER_OVERFLOWED;
    scanner->losses->underflowed += result == NUMBER_UNDERFLOWED;
    note_layout(scanner, end);
    if (scanner->line.split_by_blank && scanner->line.doubtful_comma)
        return fail_on_line(scanner, "both blanks and commas separate digits, which is ambiguous; "
                                     "write 1,5 as 1.5 and 1,000 as 1000, or use one separator");
    if (scanner->count == scanner->needed)
        return fail_on_surplus(scanner);
    scanner->length = 0;
    return element_sink_add(scanner->sink, scanner->count++, element, 1);
}

static bool fail_on_empty_field(const struct scanner *scanner)
{
    return fail_on_line(scanner, "a field is empty; put a value on both sides of each comma");
}

static void end_line(struct scanner *scanner)
{
    const struct spec *spec = scanner->spec;
    if (scanner->line.values == (spec->rank ? spec->shape[spec->rank - 1] : 1))
        scanner->saw_whole_row = true;
    else if (!scanner->odd_line.values)
        scanner->odd_line = scanner->line;
    grid_add_line(&scanner->grid, scanner->line.values);
    scanner->line = (struct line){.number = scanner->line.number + 1};
}

static bool scan_separator(struct scanner *scanner, char c)
{
    struct line *line = &scanner->line;
    if (c == ',') {
        if (line->after_comma || !line->values)
            return fail_on_empty_field(scanner);
        line->after_comma = true;
    } else if (c == '\r' || (c == '\n' && scanner->previous != '\r')) {
        if (line->after_comma)
            return fail_on_empty_field(scanner);
        end_line(scanner);
    }
    return true;
}

static bool scan(struct scanner *scanner, const char *text, size_t size, uint64_t offset)
{
    for (size_t i = 0; i < size; scanner->previous = text[i++]) {
        char c = text[i];
        if (c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == ',') {
            if (!end_word(scanner, offset + i) || !scan_separator(scanner, c))
                return false;
        } else if (!c) {
            return fail_on_line(scanner, "a NUL byte; this is not plain text in UTF-8 or ASCII");
        } else if (scanner->length == MAX_WORD_LENGTH) {
            return fail_on_word(scanner, "is too long for a number", "");
        } else {
            scanner->word[scanner->length++] = c;
        }
    }
    return true;
}

static bool scan_all(struct scanner *scanner, const struct byte_reader *input)
{
    AUTO_FREE char *chunk = mem_alloc(CHUNK_SIZE);
    if (!chunk)
        return false;
    for (uint64_t offset = 0; offset < input->size; offset += CHUNK_SIZE) {
        size_t size = bytes_within(input->size, offset, CHUNK_SIZE);
        if (!input->read(input->context, chunk, size, offset))
            return false;
        if (!offset && looks_like_utf16(chunk, size))
            return fail_on_line(scanner, "the text is UTF-16; save it as UTF-8");
        size_t skipped = offset ? 0 : bom_length(chunk, size);
        if (!scan(scanner, chunk + skipped, size - skipped, offset + skipped))
            return false;
    }
    return true;
}

static bool is_number(const struct scanner *scanner, const char *ending)
{
    char text[sizeof scanner->word + sizeof "0j)"];
    double element[2];
    snprintf(text, sizeof text, "%s%s", scanner->word, ending);
    return number_parse(scanner->spec->dtype, text, element) != NUMBER_MALFORMED;
}

static bool starts_a_number(const struct scanner *scanner)
{
    static const char *const endings[] = {"0", "00", "an", "n", "nf", "f", ""};
    static const char *const closings[] = {"", "j", "j)", ")"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        for (size_t j = 0; j < COUNT_OF(closings); j++) {
            char ending[sizeof "00j)"];
            snprintf(ending, sizeof ending, "%s%s", endings[i], closings[j]);
            if (is_number(scanner, ending))
                return true;
        }
    }
    return false;
}

/*
 * Whether a word that the file ends in may go on. People leave out the last newline, so a whole
 * number is doubted only if it is shorter than the format or the columns of all the others.
 */
static bool is_cut_off(struct scanner *scanner, uint64_t end)
{
    scanner->word[scanner->length] = '\0';
    if (!scanner->length || scanner->count == scanner->needed || !starts_a_number(scanner))
        return false;
    if (scanner->count + 1 < scanner->needed || !is_number(scanner, ""))
        return true;
    char last = scanner->word[scanner->length - 1];
    if (!is_digit(last) && last != '.')
        return false;
    if (scanner->tail.length >= FORMATTED_TAIL &&
        falls_short(&scanner->tail, tail_length(scanner->word)))
        return true;
    return scanner->saw_padding && falls_short(&scanner->stride, end + 1 - scanner->last_end);
}

static bool finish(struct scanner *scanner, uint64_t end)
{
    bool cut_off = is_cut_off(scanner, end);
    if (!cut_off && !end_word(scanner, end))
        return false;
    uint64_t found = scanner->count + cut_off;
    if (found < scanner->needed) {
        error_set(IMPORT_INCOMPLETE, "the text holds %" PRIu64 " value%s, but %s has %" PRIu64,
                  found, plural(found), spec_label(scanner->spec).text, scanner->needed);
        if (scanner->saw_whole_row && scanner->odd_line.values)
            error_append("line %" PRIu64 " has %" PRIu64 ", which is not one row",
                         scanner->odd_line.number, scanner->odd_line.values);
        return false;
    }
    if (cut_off) {
        fail_on_word(scanner, "looks cut off", "; finish the last value and end its line");
        if (last_error()->code == EINVAL)
            last_error()->code = IMPORT_INCOMPLETE;
        return false;
    }
    return scan_separator(scanner, '\r') && element_sink_flush(scanner->sink);
}

bool txt_import(struct import *import)
{
    const struct spec *spec = &import->spec;
    if (!spec->dtype)
        return FAIL(EINVAL, "text has no dtype or shape, so it cannot add a tensor; save a .npy "
                            "file in .as/npy, or write the tensor's .bin and .json");
    if (!convert_check_decodable(spec->dtype))
        return false;
    AUTO_FREE struct element_sink *sink =
        element_sink_new(number_parsed_dtype(spec->dtype), import);
    struct scanner scanner = {spec, &import->losses, sink, .needed = spec_count(spec),
                              .line.number = 1};
    if (!sink || !scan_all(&scanner, &import->input) || !finish(&scanner, import->input.size))
        return false;
    buf_grid_mismatch(&import->misfit, &scanner.grid, spec);
    if (import->is_part && import->misfit.length)
        return FAIL(EINVAL, "the %" PRIu64 " lines of the text are not the rows of the part, %s",
                    scanner.grid.lines, spec_label(spec).text);
    return true;
}
