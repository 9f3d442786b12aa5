#include "journal/journal.h"

#include "format/safetensors/entry.h"
#include "format/source_tensor.h"
#include "journal/head.h"
#include "journal/words.h"
#include "stage/staged_state.h"

void journal_init(struct journal *journal, struct stage *stage)
{
    *journal = (struct journal){stage, .staged_files.stage = stage, .stamp = 1};
}

void journal_restart(struct journal *journal)
{
    journal->bound = false;
    journal->stamp++;
}

struct encoding {
    struct journal *journal;
    const struct source *source;
    struct buf *out;
    struct buf word;
};

static bool check_storable(const struct encoding *encoding, const struct expr *bytes)
{
    assert(expr_kind_named(bytes->kind->name) == bytes->kind);
    if (bytes->kind == &source_tensor_kind && !expr_as_tensor(bytes, encoding->source))
        return FAIL(ESTALE, "the file has been replaced");
    for (size_t i = 0; i < bytes->staged_count; i++)
        if (!staged_check_usable(bytes->staged_files[i]))
            return false;
    return true;
}

static bool define_expr(struct encoding *encoding, struct expr *bytes)
{
    struct journal *journal = encoding->journal;
    if (!check_storable(encoding, bytes))
        return false;
    if (bytes->journal_stamp == journal->stamp)
        return true;
    for (size_t i = 0; i < bytes->input_count; i++)
        if (!define_expr(encoding, bytes->inputs[i]))
            return false;
    if (bytes->staged && bytes->staged->journal.stamp != journal->stamp) {
        staged_describe(encoding->out, bytes->staged);
        bytes->staged->journal.stamp = journal->stamp;
    }
    if (!bytes->number)
        bytes->number = ++journal->last_number;
    bytes->journal_stamp = journal->stamp;

    struct buf *out = encoding->out;
    size_t begin = record_begin(out, "bytes");
    record_number(out, bytes->number);
    record_word(out, bytes->kind->name);
    record_number(out, bytes->staged ? bytes->staged->id : 0);
    record_number(out, bytes->input_count);
    for (size_t i = 0; i < bytes->input_count; i++)
        record_number(out, bytes->inputs[i]->number);
    if (bytes->kind->describe)
        bytes->kind->describe(bytes, out);
    record_end(out, begin);
    return true;
}

static struct buf *begin_field(struct encoding *encoding, const char *key)
{
    buf_truncate(&encoding->word, 0);
    buf_str(&encoding->word, key);
    buf_char(&encoding->word, '=');
    return &encoding->word;
}

static void end_field(struct encoding *encoding)
{
    if (encoding->word.failed)
        encoding->out->failed = true;
    else
        record_word(encoding->out, encoding->word.data);
}

static void add_text_field(struct encoding *encoding, const char *key, const char *text)
{
    if (!text)
        return;
    buf_str(begin_field(encoding, key), text);
    end_field(encoding);
}

static void add_number_field(struct encoding *encoding, const char *key, uint64_t number)
{
    if (!number)
        return;
    buf_u64(begin_field(encoding, key), number);
    end_field(encoding);
}

static void add_face(struct encoding *encoding, const struct face *face)
{
    record_number(encoding->out, face->kind);
    record_number(encoding->out, face->nature);
    record_number(encoding->out, face->mode);
    record_number(encoding->out, (uint64_t)face->mtime);
    if (face->origin != NO_ORIGIN)
        add_text_field(encoding, "origin", face_origin(face, encoding->source)->name);
    add_number_field(encoding, "bytes", face->bytes ? face->bytes->number : 0);

    struct detail detail = face_detail(face);
    if (detail.spec) {
        buf_entry_file(begin_field(encoding, "spec"), detail.spec, NULL);
        end_field(encoding);
    }
    add_number_field(encoding, "size", detail.size);
    add_text_field(encoding, "name", detail.true_name);
    add_text_field(encoding, "target", detail.target);
    add_text_field(encoding, "key", detail.key);
    add_text_field(encoding, "entry", detail.entry);
    add_text_field(encoding, "note", detail.note);
    add_number_field(encoding, "basis", detail.basis);
}

static void add_effect(struct encoding *encoding, const struct effect *effect)
{
    static const char *const words[] = {[EFFECT_SET] = "set",
                                        [EFFECT_MOVE] = "move",
                                        [EFFECT_UNDO] = "undo",
                                        [EFFECT_REDO] = "redo"};
    bool removes = effect->type == EFFECT_SET && effect->face.kind == FACE_NONE;
    record_word(encoding->out, removes ? "remove" : words[effect->type]);
    if (effect->type == EFFECT_SET || effect->type == EFFECT_MOVE)
        record_word(encoding->out, effect->path);
    if (effect->type == EFFECT_MOVE)
        record_word(encoding->out, effect->to);
    if (effect->face.kind != FACE_NONE)
        add_face(encoding, &effect->face);
}

static bool check_effect(const struct effect *effect)
{
    if (effect->type == EFFECT_UNDO || effect->type == EFFECT_REDO)
        return true;
    struct detail fields = face_detail(&effect->face);
    bool is_storable = is_storable_path(effect->path);
    if (effect->type == EFFECT_MOVE)
        is_storable &= is_storable_path(effect->to);
    else if (effect->face.kind != FACE_NONE)
        is_storable &= is_storable_face(&effect->face, &fields);
    return is_storable || FAIL(EINVAL, "stfs cannot stage this change to %s", effect->path);
}

static bool encode(struct journal *journal, const struct source *source,
                   const struct change *change, struct buf *out)
{
    struct encoding encoding = {journal, source, out};
    VEC_EACH (effect, &change->effects) {
        if (!check_effect(effect))
            return false;
        if (effect->face.bytes && !define_expr(&encoding, effect->face.bytes))
            return false;
    }
    size_t begin = record_begin(out, "change");
    record_word(out, change_kind_words[change->kind]);
    if (change->kind == CHANGE_NEW_STEP) {
        record_word(out, change->program);
        record_word(out, change->summary ? change->summary : "");
    }
    VEC_EACH (effect, &change->effects)
        add_effect(&encoding, effect);
    record_end(out, begin);
    buf_free(&encoding.word);
    return buf_ok(out);
}

/* Says, ahead of the first edit, which bytes the edits apply to. */
static bool bind(struct journal *journal, const struct journal_head *head,
                 const struct source *source)
{
    struct buf *preamble = &journal->stage->preamble;
    if (journal->bound)
        return true;
    buf_free(preamble);
    if (!journal->stage->length)
        head_describe(preamble, head);
    journal->bound = head_describe_source(preamble, source);
    if (!journal->bound)
        buf_free(preamble);
    return journal->bound;
}

/* The staged files that the change would have brought give their disk space back at once. */
static void disown_new_staged_files(const struct change *change)
{
    VEC_EACH (effect, &change->effects) {
        const struct expr *bytes = effect->face.bytes;
        for (size_t i = 0; bytes && i < bytes->staged_count; i++)
            if (!bytes->staged_files[i]->placed)
                bytes->staged_files[i]->journal.stamp = 0;
    }
}

/* A replay checks each expression against the sizes that the journal has given its inputs. */
static bool record_staged_files(const struct change *change)
{
    VEC_EACH (effect, &change->effects) {
        const struct expr *bytes = effect->face.bytes;
        for (size_t i = 0; bytes && i < bytes->staged_count; i++)
            if (!staged_record(bytes->staged_files[i]))
                return false;
    }
    return true;
}

bool journal_append(struct journal *journal, const struct journal_head *head,
                    const struct source *source, const struct change *change)
{
    assert(thread_has_gate() && !thread_has_lock());
    AUTO_BUF struct buf records = {0};
    if (!record_staged_files(change) || !bind(journal, head, source))
        return false;
    if (encode(journal, source, change, &records) && stage_append(journal->stage, &records))
        return true;
    journal->stamp++;
    /* If the journal could not be cut back, it may name them after all. */
    if (!journal->stage->sync_failed)
        disown_new_staged_files(change);
    return false;
}

bool journal_forget(struct journal *journal)
{
    AUTO_BUF struct buf record = {0};
    record_end(&record, record_begin(&record, "forget"));
    return stage_append(journal->stage, &record);
}

bool journal_compose(struct journal *journal, const struct journal_head *head,
                     const struct source *source, const struct change *change, struct buf *records)
{
    head_describe(records, head);
    if (source && !head_describe_source(records, source))
        return false;
    /* Either journal may be the one that goes on, so nothing counts as defined in it afterwards. */
    journal->stamp++;
    bool ok = encode(journal, source, change, records);
    journal->stamp++;
    return ok;
}
