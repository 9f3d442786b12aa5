/* Reads tokenizer.model, which is a protocol buffer of SentencePiece. */
#include "base/byte_order.h"
#include "vocab/internal.h"

struct message {
    const char *at, *end;
};

struct field {
    uint64_t tag, number; /* the number is the length of a field that has bytes */
    struct message bytes;
};

enum wire { WIRE_NUMBER, WIRE_EIGHT, WIRE_BYTES, WIRE_FOUR = 5 };
#define TAG(field, wire) ((field) << 3 | (wire))

static bool malformed(void)
{
    return FAIL(EINVAL, "it is no SentencePiece model, or is cut short");
}

static bool next_number(struct message *message, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && message->at < message->end; shift += 7) {
        *number |= (uint64_t)(*message->at & 0x7F) << shift;
        if (!(*message->at++ & 0x80))
            return true;
    }
    return malformed();
}

static bool next_field(struct message *message, struct field *field)
{
    *field = (struct field){0};
    if (!next_number(message, &field->tag))
        return false;
    uint64_t wire = field->tag & 7;
    if (wire == WIRE_EIGHT || wire == WIRE_FOUR)
        field->number = wire == WIRE_FOUR ? 4 : 8;
    else if ((wire != WIRE_NUMBER && wire != WIRE_BYTES) || !next_number(message, &field->number))
        return malformed();
    if (wire == WIRE_NUMBER)
        return true;
    if (field->number > (uint64_t)(message->end - message->at))
        return malformed();
    field->bytes = (struct message){message->at, message->at + field->number};
    message->at = field->bytes.end;
    return true;
}

/* Leaves `found` as it is if there is no such field. */
static bool find_field(struct message message, uint64_t tag, struct field *found)
{
    for (struct field field; message.at < message.end;) {
        if (!next_field(&message, &field))
            return false;
        if (field.tag == tag)
            *found = field;
    }
    return true;
}

static bool read_piece(struct vocab *vocab, uint64_t id, struct message piece)
{
    struct field text = {0}, score = {0}, type = {.number = TOKEN_NORMAL};
    if (!find_field(piece, TAG(1, WIRE_BYTES), &text) ||
        !find_field(piece, TAG(2, WIRE_FOUR), &score) ||
        !find_field(piece, TAG(3, WIRE_NUMBER), &type))
        return false;
    if (type.number < TOKEN_NORMAL || type.number > TOKEN_BYTE)
        return malformed();
    if (!vocab_put(vocab, id, text.bytes.at, (size_t)text.number))
        return false;
    if (id >= vocab->rows || !vocab->entries[id].text)
        return true;
    struct entry *entry = &vocab->entries[id];
    uint32_t bits = (uint32_t)load_little_endian(score.bytes.at, (size_t)score.number);
    memcpy(&entry->score, &bits, sizeof bits);
    entry->type = (uint8_t)type.number;
    entry->is_added = type.number == TOKEN_CONTROL || type.number == TOKEN_ADDED;
    if (type.number == TOKEN_UNKNOWN)
        vocab->ids[ROLE_UNKNOWN] = (uint32_t)id;
    return true;
}

enum part { TRAINER = 2, NORMALIZER };

static const struct need {
    enum part part;
    unsigned tag;
    uint64_t usual, needed;
    const char *otherwise;
} needs[] = {
    {TRAINER, TAG(3, WIRE_NUMBER), 1, 2, "a model_type other than BPE"},
    {TRAINER, TAG(24, WIRE_NUMBER), 0, 0, "treat_whitespace_as_suffix"},
    {TRAINER, TAG(35, WIRE_NUMBER), 0, 1, "no byte_fallback"},
    {NORMALIZER, TAG(2, WIRE_BYTES), 0, 0, "a normalization_rule_name other than identity"},
    {NORMALIZER, TAG(4, WIRE_NUMBER), 1, 0, "remove_extra_whitespaces"},
    {NORMALIZER, TAG(5, WIRE_NUMBER), 1, 1, "no escape_whitespaces"},
};

static bool read_setting(struct message model, enum part part, unsigned tag, uint64_t *value)
{
    struct field settings = {0}, setting = {.number = *value};
    bool ok = find_field(model, TAG(part, WIRE_BYTES), &settings) &&
              find_field(settings.bytes, tag, &setting);
    *value = setting.number;
    return ok;
}

bool read_pieces(struct vocab *vocab, const struct buf *text)
{
    struct message model = {text->data, text->data + text->length};
    uint64_t id = 0, adds_space = 1;
    if (!read_setting(model, NORMALIZER, TAG(3, WIRE_NUMBER), &adds_space))
        return false;
    for (const struct need *need = needs; need < needs + COUNT_OF(needs); need++) {
        uint64_t value = need->usual;
        if (!read_setting(model, need->part, need->tag, &value))
            return false;
        if (value != need->needed)
            return FAIL(EINVAL, "llama.cpp has no such tokenizer with %s", need->otherwise);
    }
    vocab->kind = VOCAB_PIECES;
    vocab->has_scores = true;
    vocab->adds_space = adds_space;
    vocab->adds_bos = !settings_is_literal(&vocab->settings, "add_bos_token", "false");
    vocab->adds_eos = settings_has(&vocab->settings, "add_eos_token");
    for (struct field field; model.at < model.end;)
        if (!next_field(&model, &field) ||
            (field.tag == TAG(1, WIRE_BYTES) && !read_piece(vocab, id++, field.bytes)))
            return false;
    return true;
}
