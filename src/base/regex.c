#include "base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>

#include "base/buf.h"

enum { PATTERN_MAX = 4096, HEAP_KIB_MAX = 16384, PAIRS_MAX = 1 << 27 };
/*
 * Work is counted in steps, not timed, so that a busy machine gives the same answers. PCRE2's own
 * count starts afresh at each place of a name, and is never told, so it cannot bound a job.
 */
enum { SEARCH_STEPS = 1 << 22, JOB_STEPS = 1 << 27, STEPS_TO_START = 8, STEPS_PER_CODE_BYTE = 4 };

struct regex {
    struct matcher *matcher;
    pcre2_code *code;
    const char *pattern; /* as PCRE2 got it */
    size_t length;
    size_t counts_end; /* before it, one place may stand for several copies of a counted group */
    uint32_t groups;
    bool takes_longest;
};

struct matcher {
    VEC(pcre2_code *) codes;
    struct arena arena;
    pcre2_match_context *matching;
    pcre2_match_data *found;
    uint64_t steps;
    const char *failure;
};

struct matcher *matcher_new(void)
{
    struct matcher *matcher = mem_zeroed(1, sizeof *matcher);
    if (!matcher)
        return NULL;
    matcher->matching = pcre2_match_context_create(NULL);
    matcher->found = pcre2_match_data_create(1, NULL);
    if (!matcher->matching || !matcher->found) {
        matcher_free(matcher);
        return FAIL_NULL(ENOMEM, "out of memory");
    }
    pcre2_set_heap_limit(matcher->matching, HEAP_KIB_MAX);
    return matcher;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    VEC_EACH (code, &matcher->codes)
        pcre2_code_free(*code);
    free(matcher->codes.items);
    arena_free(&matcher->arena);
    pcre2_match_context_free(matcher->matching);
    pcre2_match_data_free(matcher->found);
    free(matcher);
}

bool matcher_ok(const struct matcher *matcher)
{
    return !matcher || !matcher->failure || FAIL(ENOTSUP, "%s", matcher->failure);
}

static bool spend(struct matcher *matcher, uint64_t steps)
{
    matcher->steps += steps;
    if (matcher->steps > JOB_STEPS && !matcher->failure)
        matcher->failure = "matching takes too long for so many names and patterns";
    return !matcher->failure;
}

/* PCRE2 gives a meaning to some spellings that the dialects read otherwise, or not at all. */
struct spelling {
    const char *at;
    struct buf *out;
    bool is_sed, needs_python;
    unsigned open_groups;
    size_t counts_end;
};

static void take(struct spelling *self, size_t length)
{
    buf_add(self->out, self->at, length);
    self->at += length;
}

static void take_literally(struct spelling *self)
{
    buf_str(self->out, ispunct((unsigned char)*self->at) ? "\\" : "");
    take(self, 1);
}

static bool take_escape(struct spelling *self)
{
    char letter = self->at[1];
    if (!letter)
        return FAIL(EINVAL, "it ends with a backslash");
    if (isalnum((unsigned char)letter) && !strchr("AbBdDnrsStwWZ", letter))
        return FAIL(EINVAL, "\\%c is not supported there", letter);
    buf_printf(self->out, "\\%c", letter == 'Z' ? 'z' : letter);
    self->at += 2;
    return true;
}

static bool take_set(struct spelling *self)
{
    take(self, starts_with(self->at, "[^") ? 2 : 1);
    for (const char *first = self->at; *self->at && (*self->at != ']' || self->at == first);) {
        const char *at = self->at;
        bool is_posix = self->is_sed && *at == '[' && at[1] && at[2];
        if (is_posix && at[1] == ':' && islower((unsigned char)at[2]) && strstr(at, ":]")) {
            take(self, (size_t)(strstr(at, ":]") + 2 - at));
        } else if (is_posix && strchr(".=", at[1]) && at[3] == at[1] && at[4] == ']') {
            self->at += 2;
            take_literally(self);
            self->at += 2;
        } else if (strchr("[.:=", *at)) {
            take_literally(self);
        } else if (*at != '\\') {
            take(self, 1);
        } else if (!take_escape(self)) {
            return false;
        }
    }
    return true;
}

static bool take_group(struct spelling *self)
{
    static const char *const openings[] = {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?P<"};
    bool is_plain = self->at[1] != '?' && self->at[1] != '*', is_known = is_plain;
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        is_known |= starts_with(self->at, openings[i]);
    if (!is_known)
        return FAIL(EINVAL, "%.3s is not supported", self->at);
    self->needs_python |= !is_plain;
    self->open_groups++;
    /* Each group is doubled, so that all its alternatives end at one place of the pattern. */
    buf_str(self->out, is_plain ? "((?:" : "(?:(");
    self->at++;
    return true;
}

/* A brace that starts no count stands for itself, and a count may lack its lower bound. */
static void take_repetition(struct spelling *self)
{
    if (*self->at == '{') {
        const char *end = self->at + 1 + strspn(self->at + 1, "0123456789");
        end += *end == ',' ? 1 + strspn(end + 1, "0123456789") : 0;
        if (*end != '}' || end == self->at + 1) {
            take_literally(self);
            return;
        }
        if (!self->out->failed && self->out->data[self->out->length - 1] == ')')
            self->counts_end = self->out->length;
        buf_str(self->out, *++self->at == ',' ? "{0" : "{");
        take(self, (size_t)(end - self->at));
    }
    take(self, 1);
    self->needs_python |= *self->at == '?' || *self->at == '+';
}

static bool respell(struct spelling *self)
{
    bool ok = true;
    buf_str(self->out, "(*LF)(?:");
    while (ok && *self->at) {
        char c = *self->at;
        if (c == '\\' || c == '[' || c == '(') {
            ok = c == '\\' ? take_escape(self) : c == '[' ? take_set(self) : take_group(self);
        } else if (strchr("*+?{", c)) {
            take_repetition(self);
        } else if (c == ')' && !self->open_groups) {
            ok = self->is_sed || FAIL(EINVAL, "it closes a group that is not open");
            take_literally(self);
        } else {
            self->open_groups -= c == ')';
            buf_str(self->out, c == ')' ? ")" : "");
            take(self, 1);
        }
    }
    buf_char(self->out, ')');
    return ok && buf_ok(self->out);
}

const struct regex *regex_compile(struct matcher *matcher, const char *pattern,
                                  enum regex_dialect dialect)
{
    AUTO_BUF struct buf spelled = {0};
    struct spelling spelling = {pattern, &spelled, dialect == REGEX_SED};
    if (strnlen(pattern, PATTERN_MAX + 1) > PATTERN_MAX)
        return FAIL_NULL(EINVAL, "it is longer than %d bytes", PATTERN_MAX);
    if (!matcher_ok(matcher) || !VEC_RESERVE(&matcher->codes, 1) || !respell(&spelling))
        return NULL;
    struct regex regex = {matcher, .length = spelled.length, .counts_end = spelling.counts_end,
                          .takes_longest = spelling.is_sed && !spelling.needs_python};
    uint32_t options =
        regex.takes_longest ? PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY : PCRE2_UTF | PCRE2_UCP;
    int error;
    size_t offset, size;
    spend(matcher, STEPS_PER_CODE_BYTE * (uint64_t)strlen(pattern));
    regex.code = pcre2_compile((PCRE2_SPTR)spelled.data, spelled.length,
                               options | PCRE2_AUTO_CALLOUT, &error, &offset, NULL);
    if (!regex.code) {
        char cause[128] = "";
        pcre2_get_error_message(error, (PCRE2_UCHAR *)cause, sizeof cause);
        return FAIL_NULL(error == PCRE2_ERROR_HEAP_FAILED ? ENOMEM : EINVAL, "%s", cause);
    }
    matcher->codes.items[matcher->codes.count++] = regex.code;
    pcre2_pattern_info(regex.code, PCRE2_INFO_CAPTURECOUNT, &regex.groups);
    pcre2_pattern_info(regex.code, PCRE2_INFO_SIZE, &size);
    /* This also bounds the memory of all codes together. */
    spend(matcher, STEPS_PER_CODE_BYTE * (uint64_t)size);
    regex.pattern = arena_strdup(&matcher->arena, spelled.data);
    return regex.pattern ? arena_copy(&matcher->arena, &regex, sizeof regex) : NULL;
}

size_t regex_group_count(const struct regex *regex)
{
    return regex->groups;
}

struct search {
    const struct regex *regex;
    uint64_t weight, steps;
    unsigned char *seen; /* a bit for each pair of a place in the pattern and one in the text */
    struct regex_match best;
    bool has_match;
};

/* Nothing new lies beyond a pair that was reached before. POSIX forbids such a round of a loop. */
static bool was_here(struct search *search, const pcre2_callout_block *at)
{
    if (!search->seen || at->pattern_position < search->regex->counts_end)
        return false;
    size_t pair = at->pattern_position * (at->subject_length + 1) + at->current_position;
    unsigned char bit = (unsigned char)(1 << pair % 8), before = search->seen[pair / 8];
    search->seen[pair / 8] |= bit;
    return before & bit;
}

static void keep_match(struct search *search, const pcre2_callout_block *at)
{
    search->has_match = true;
    search->best = (struct regex_match){{{at->start_match, at->current_position}}};
    for (size_t i = 1; i < at->capture_top && i < REGEX_GROUPS; i++)
        if (at->offset_vector[2 * i] != PCRE2_UNSET)
            search->best.groups[i] =
                (struct regex_group){at->offset_vector[2 * i], at->offset_vector[2 * i + 1]};
}

/* PCRE2 calls this before each item of the pattern, and at its end. */
static int step(pcre2_callout_block *at, void *context)
{
    enum { GO_ON, TRY_ANOTHER_WAY };
    struct search *search = context;
    const struct regex_group *best = search->best.groups;
    /* At the end of an alternative it walks past all the later ones. */
    bool ends_alternative = search->regex->pattern[at->pattern_position] == '|';
    search->steps += search->weight + (ends_alternative ? search->regex->length / 32 : 0);
    if (search->steps > SEARCH_STEPS)
        return PCRE2_ERROR_MATCHLIMIT;
    if (search->has_match && at->start_match != best->start)
        return PCRE2_ERROR_NOMATCH;
    if (at->pattern_position != search->regex->length)
        return was_here(search, at) ? TRY_ANOTHER_WAY : GO_ON;
    if (!search->has_match || at->current_position > best->end)
        keep_match(search, at);
    return search->regex->takes_longest && best->end < at->subject_length ? TRY_ANOTHER_WAY : GO_ON;
}

static const char *describe_failure(const struct regex *regex, const char *text, int result)
{
    if (result <= PCRE2_ERROR_UTF8_ERR1 && result >= PCRE2_ERROR_UTF8_ERR21)
        return "a name is not UTF-8";
    if (!regex->takes_longest && strpbrk(text, "\x1c\x1d\x1e\x1f"))
        return "a name has a control character that only Python takes for a space";
    return result < PCRE2_ERROR_NOMATCH ? "a pattern has too many ways to match one name" : NULL;
}

bool regex_search(const struct regex *regex, const char *text, struct regex_match *match)
{
    struct matcher *matcher = regex->matcher;
    size_t length = strlen(text);
    uint64_t pairs = regex->takes_longest ? (uint64_t)regex->length * (length + 1) : 0;
    if (!spend(matcher, STEPS_TO_START + length / 16 + pairs / 4096))
        return false;
    AUTO_FREE unsigned char *seen = pairs && pairs <= PAIRS_MAX ? calloc(pairs / 8 + 1, 1) : NULL;
    if (pairs && !seen) {
        matcher->failure = "a name is too long for such a long pattern";
        return false;
    }
    /* One step may run along the whole text, and copies all groups. */
    struct search search = {regex, 1 + length / 256 + regex->groups / 32, .seen = seen};
    pcre2_set_callout(matcher->matching, step, &search);
    int result =
        pcre2_match(regex->code, (PCRE2_SPTR)text, length, 0, 0, matcher->found, matcher->matching);
    matcher->failure = describe_failure(regex, text, result);
    if (match)
        *match = search.best;
    return spend(matcher, search.steps) && search.has_match;
}
