#include "model/journal.h"

#include "base/clock.h"
#include "format/entry.h"
#include "format/tamper.h"

void journal_describe_model(struct buf *out, const struct workspace *ws, const char *output_model)
{
    size_t begin = record_begin(out, "model");
    record_word(out, output_model ? "output" : "source");
    record_word(out, ws->options.tree ? "tree" : "flat");
    if (output_model)
        record_word(out, output_model);
    record_end(out, begin);
}

/* Says, ahead of the first edit, which bytes the edits apply to. */
static bool bind_journal(struct workspace *ws)
{
    uint64_t fingerprint, timeless;
    struct buf *out = &ws->stage.preamble;
    if (ws->journal_bound)
        return true;
    if (!source_fingerprint(ws->source, true, &fingerprint) ||
        !source_fingerprint(ws->source, false, &timeless))
        return false;
    buf_free(out);
    if (!ws->stage.length)
        journal_describe_model(
            out, ws, *ws->output && !ws->output_pending ? path_name(ws->source->path) : NULL);
    size_t begin = record_begin(out, "source");
    record_number(out, fingerprint);
    record_number(out, timeless);
    record_end(out, begin);
    ws->journal_bound = buf_ok(out);
    if (!ws->journal_bound)
        buf_free(out);
    return ws->journal_bound;
}

void journal_add_path(struct buf *record, const struct node *folder, const char *name)
{
    AUTO_BUF struct buf path = {0};
    buf_node_path(&path, folder);
    buf_str(&path, path.length ? "/" : "");
    buf_str(&path, name);
    record->failed |= path.failed;
    record_word(record, path.failed ? "" : path.data);
}

void journal_add_spec(struct buf *record, const struct spec *spec)
{
    AUTO_BUF struct buf text = {0};
    buf_entry_file(&text, spec, NULL);
    record->failed |= text.failed;
    record_word(record, text.failed ? "" : text.data);
}

struct buf journal_start(const char *verb, const struct node *folder, const char *name)
{
    struct buf record = {0};
    record_begin(&record, verb);
    journal_add_path(&record, folder, name);
    return record;
}

bool journal_append(struct workspace *ws, struct buf *record)
{
    return ws->replaying ||
           (workspace_check_writable(ws) && bind_journal(ws) && stage_append(&ws->stage, record));
}

bool journal_write(struct workspace *ws, struct buf *record)
{
    record_end(record, 0);
    return journal_append(ws, record);
}

void journal_give_id(struct workspace *ws, struct content *content)
{
    content->id = ++ws->last_content_id;
    content->stage = &ws->stage;
    content->mtime = clock_now();
}
