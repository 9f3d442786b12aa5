#include "journal/head.h"

#include <stdio.h>

#include "base/text.h"
#include "format/fingerprint.h"
#include "journal/words.h"
#include "stage/replay.h"

#define AS_RELEASED "as-released"

void head_describe(struct buf *out, const struct journal_head *head)
{
    size_t begin = record_begin(out, "model");
    record_word(out, head->on_output ? "output" : "source");
    record_word(out, head->tree ? "tree" : "flat");
    if (head->on_output)
        record_word(out, head->model);
    if (head->as_released)
        record_word(out, AS_RELEASED);
    record_end(out, begin);
}

static bool read_first_record(void *context, struct record *record, bool same_boot, bool *stop)
{
    struct journal_head *head = context;
    head->present = *stop = true;
    head->on_output = str_eq(record_next_word(record), "output");
    head->tree = str_eq(record_next_word(record), "tree");
    if (head->on_output)
        snprintf(head->model, sizeof head->model, "%s", path_name(record_next_word(record)));
    if (record_has_more(record))
        head->as_released = str_eq(record_next_word(record), AS_RELEASED);
    if (!str_eq(record->verb, "model") || record->malformed)
        return FAIL(EINVAL, "the journal of staged edits does not say which model it is for");
    return true;
}

bool head_read(struct stage *stage, struct journal_head *head)
{
    *head = (struct journal_head){0};
    if (stage_replay(stage, read_first_record, head))
        return true;
    return last_error()->code == EINVAL &&
           FAIL_HINT(
               "without its first lines no edit can be saved, and `stfs discard` drops the stage");
}

/* Reads the journal through a descriptor of its own, and changes nothing. */
static bool peek(const struct stage *stage, stage_visitor *visit, void *context)
{
    struct stat status;
    struct stage copy = *stage;
    copy.read_only = true;
    if (!file_open_regular(&copy.journal, copy.journal_path, &status))
        return false;
    bool ok = stage_replay(&copy, visit, context);
    file_close(&copy.journal);
    return ok;
}

bool head_peek(const struct stage *stage, struct journal_head *head)
{
    *head = (struct journal_head){0};
    return peek(stage, read_first_record, head);
}

struct source_search {
    const struct source *source;
    bool matches;
};

static bool find_source_record(void *context, struct record *record, bool same_boot, bool *stop)
{
    struct source_search *search = context;
    *stop = str_eq(record->verb, "source");
    if (*stop)
        search->matches = head_check_source(record, search->source, true);
    return true;
}

bool head_peek_is_for(const struct stage *stage, const struct source *source)
{
    struct source_search search = {source};
    return peek(stage, find_source_record, &search) && search.matches;
}

struct step_count {
    uint64_t done;
    bool has_undo, has_lasting_change;
};

/* Paths are passed over, since a file may be named "undo". */
static void count_undos_and_redos(struct step_count *steps, struct record *record)
{
    while (record_has_more(record)) {
        const char *word = record_next_word(record);
        if (str_eq(word, "move"))
            record_next_word(record);
        if (has_word("set remove move", word))
            record_next_word(record);
        steps->has_undo |= str_eq(word, "undo");
        steps->done += str_eq(word, "redo");
        steps->done -= str_eq(word, "undo");
    }
}

static bool count_steps(void *context, struct record *record, bool same_boot, bool *stop)
{
    struct step_count *steps = context;
    if (!str_eq(record->verb, "change"))
        return true;
    const char *kind = record_next_word(record);
    if (str_eq(kind, change_kind_words[CHANGE_NEW_STEP]))
        steps->done++;
    else if (str_eq(kind, change_kind_words[CHANGE_UNDO_REDO]))
        count_undos_and_redos(steps, record);
    else if (!steps->done && !str_eq(kind, change_kind_words[CHANGE_ASIDE]))
        *stop = steps->has_lasting_change = true;
    return true;
}

bool head_peek_is_all_undone(const struct stage *stage)
{
    struct step_count steps = {0};
    return peek(stage, count_steps, &steps) && steps.has_undo && !steps.done &&
           !steps.has_lasting_change;
}

bool head_describe_source(struct buf *out, const struct source *source)
{
    struct fingerprint fingerprint;
    unsigned samples = fingerprint_samples(source);
    if (!fingerprint_take(&fingerprint, source, samples))
        return false;
    size_t begin = record_begin(out, "source");
    record_number(out, fingerprint.with_times);
    record_number(out, fingerprint.timeless);
    if (samples < SAMPLES_MAX)
        record_number(out, samples);
    record_end(out, begin);
    return buf_ok(out);
}

bool head_check_source(struct record *record, const struct source *source, bool trust_times)
{
    struct fingerprint then = {record_next_number(record)}, now;
    bool has_timeless = record_has_more(record);
    then.timeless = has_timeless ? record_next_number(record) : 0;
    uint64_t samples = record_has_more(record) ? record_next_number(record) : SAMPLES_MAX;
    if (!fingerprint_take(&now, source, (unsigned)min_u64(samples, SAMPLES_MAX)))
        return false;
    if (now.with_times == then.with_times)
        return true;
    bool only_times = has_timeless && now.timeless == then.timeless;
    if (only_times && trust_times)
        return true;
    error_set(ESTALE, "%s has changed since edits to it were staged", source->path);
    if (only_times)
        error_append("it may only have been touched or copied, and if so `stfs commit --force "
                     "SOURCE -o output=PATH` saves them to a new place");
    return false;
}
