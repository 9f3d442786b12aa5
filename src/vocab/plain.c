/* Reads vocab.json with merges.txt, and vocab.txt. Only the tokenizer's class says what they mean.
 */
#include "base/text.h"
#include "vocab/internal.h"

struct lines {
    const char *at, *end;
};

static struct lines lines_of(const struct buf *text)
{
    return (struct lines){text->data + bom_length(text->data, text->length),
                          text->data + text->length};
}

static bool next_line(struct lines *lines, struct buf *line)
{
    if (lines->at == lines->end)
        return false;
    const char *feed = memchr(lines->at, '\n', (size_t)(lines->end - lines->at));
    const char *end = feed ? feed : lines->end;
    buf_truncate(line, 0);
    buf_add(line, lines->at, (size_t)(end - lines->at) - (end > lines->at && end[-1] == '\r'));
    lines->at = feed ? feed + 1 : end;
    return true;
}

bool read_ids_and_merges(struct vocab *vocab, const struct buf *text)
{
    AUTO_BUF struct buf merges = {0}, line = {0};
    if (!vocab->files.read(vocab->files.context, "merges.txt", &merges) ||
        !read_ids(vocab, config_span(text)))
        return false;
    if (!merges.data)
        return FAIL(EINVAL, "merges.txt is missing");
    vocab->kind = VOCAB_BYTES;
    vocab->adds_bos = settings_has(&vocab->settings, "add_bos_token");
    vocab->adds_eos = settings_has(&vocab->settings, "add_eos_token");
    for (struct lines lines = lines_of(&merges); next_line(&lines, &line);)
        if (!buf_ok(&line) || (line.length && !starts_with(line.data, "#version") &&
                               !vocab_merge_spaced(vocab, &line)))
            return FAIL_IN("merges.txt");
    return true;
}

bool read_lines(struct vocab *vocab, const struct buf *text)
{
    AUTO_BUF struct buf line = {0};
    uint64_t id = 0;
    vocab->kind = VOCAB_WORDS;
    vocab->adds_bos = vocab->adds_eos = true;
    for (struct lines lines = lines_of(text); next_line(&lines, &line); id++)
        if (!buf_ok(&line) || !vocab_put(vocab, id, line.data, line.length))
            return false;
    return true;
}
