#include "journal/resume.h"

#include "base/report.h"
#include "journal/formats.h"
#include "journal/head.h"
#include "journal/v1/v1.h"
#include "stage/replay.h"
#include "stage/staged_state.h"

struct replay {
    const struct resuming *resuming;
    const struct format_reader *format;
    void *reader;
};

static const struct format_reader *reader_for(const struct stage *stage)
{
    return v1_wrote(stage) ? &format_1_reader : &format_2_reader;
}

static enum record_outcome apply(const struct replay *replay, struct record *record, bool same_boot)
{
    const struct resuming *resuming = replay->resuming;
    if (str_eq(record->verb, "model"))
        return RECORD_APPLIED;
    if (!str_eq(record->verb, "source"))
        return replay->format->apply(replay->reader, record, same_boot);
    resuming->journal->bound = true;
    bool is_same = head_check_source(record, resuming->draft->source, resuming->trust_times);
    return is_same ? RECORD_APPLIED : RECORD_FAILED;
}

static void count_loss(const struct resuming *resuming)
{
    ++*resuming->losses;
    resuming->journal->staged_files.gaps++;
}

static bool replay_record(void *context, struct record *record, bool same_boot, bool *stop)
{
    const struct replay *replay = context;
    const char *path = replay->resuming->journal->stage->journal_path;
    *stop = false;
    enum record_outcome outcome = apply(replay, record, same_boot);
    if (outcome == RECORD_UNKNOWN)
        return FAIL(ENOTSUP,
                    "%s has a record that this stfs does not know (\"%s\"); use a newer one", path,
                    record->verb);
    if (outcome == RECORD_APPLIED && !record->malformed)
        return true;
    if (record->malformed)
        error_set(EINVAL, "a malformed record");
    if (last_error()->code != ESTALE)
        error_prefix("cannot replay \"%s\" from %s", record->verb, path);
    if (!replay->resuming->losses || last_error()->code != EINVAL)
        return false;
    notice("lost: %s", last_error()->message);
    count_loss(replay->resuming);
    return true;
}

static void pass_damage(void *context, uint64_t from, uint64_t to, const char *text)
{
    const struct replay *replay = context;
    notice("lost: whatever bytes %" PRIu64 " to %" PRIu64 " of %s recorded; they begin \"%s\"",
           from, to, replay->resuming->journal->stage->journal_path, text);
    count_loss(replay->resuming);
}

static bool replay_all(struct replay *replay)
{
    const struct resuming *resuming = replay->resuming;
    struct stage *stage = resuming->journal->stage;
    assert(stage->read_only || !resuming->losses);
    if (!stage_replay_past_damage(stage, replay_record, resuming->losses ? pass_damage : NULL,
                                  replay))
        return false;
    if (resuming->losses && *resuming->losses && !resuming->journal->bound)
        return FAIL(EBADMSG, "%s no longer says which bytes its edits apply to",
                    stage->journal_path);
    return !replay->format->finish || replay->format->finish(replay->reader);
}

static void show_times_of_staged_files(struct draft *draft)
{
    draft_lock(draft);
    TREE_EACH (node, &draft->tree)
        if (node->face.bytes && node->face.bytes->staged &&
            node->face.bytes->staged->mtime > node->face.mtime)
            node->face.mtime = node->face.bytes->staged->mtime;
    draft_unlock(draft);
}

static bool settle(struct journal *journal)
{
    struct staged_store *store = &journal->staged_files;
    staged_forget_unused(store);
    for (struct staged_file *staged = store->placed; staged; staged = staged->next)
        if (!staged_settle(staged))
            return false;
    if (journal->stage->read_only)
        return true;
    /* The removals must be durable before the data goes. */
    return stage_sync(journal->stage) && staged_sweep(store);
}

bool journal_resume(const struct resuming *resuming)
{
    assert(thread_has_gate());
    struct stage *stage = resuming->journal->stage;
    struct replay replay = {resuming, reader_for(stage)};
    if (!(replay.reader = replay.format->begin(resuming)))
        return false;
    bool ok = replay_all(&replay);
    replay.format->end(replay.reader);
    if (!ok)
        return false;
    show_times_of_staged_files(resuming->draft);
    return settle(resuming->journal);
}

struct scratch_search {
    const struct stage *stage;
    struct journal_head head;
    bool found;
};

static bool look_for_scratch(void *context, struct record *record, bool same_boot, bool *stop)
{
    struct scratch_search *search = context;
    if (str_eq(record->verb, "model")) {
        record_next_word(record);
        search->head.tree = str_eq(record_next_word(record), "tree");
        return true;
    }
    *stop = search->found = reader_for(search->stage)->may_name_scratch(record, &search->head);
    return true;
}

bool journal_may_hold_scratch(struct stage *stage)
{
    struct scratch_search search = {stage};
    return !stage_replay(stage, look_for_scratch, &search) || search.found;
}
