/* Protocol 1 is frozen: a daemon of the first release can outlive an upgrade of the command. */
#include "control/fields.h"

/* Each is sent as its position in these lists. */
static const enum verb verbs[] = {VERB_STATUS, VERB_COMMIT, VERB_DISCARD, VERB_UNMOUNT, VERB_CAST};
static const enum dtype_id dtype_ids[] = {
    DTYPE_U64,         DTYPE_I64,     DTYPE_F64,     DTYPE_C64,     DTYPE_F32, DTYPE_U32,
    DTYPE_I32,         DTYPE_BF16,    DTYPE_F16,     DTYPE_U16,     DTYPE_I16, DTYPE_F8_E5M2FNUZ,
    DTYPE_F8_E4M3FNUZ, DTYPE_F8_E8M0, DTYPE_F8_E4M3, DTYPE_F8_E5M2, DTYPE_I8,  DTYPE_U8,
    DTYPE_F6_E3M2,     DTYPE_F6_E2M3, DTYPE_F4,      DTYPE_BOOL,
};

static size_t verb_number(enum verb verb)
{
    size_t number = 0;
    while (number < COUNT_OF(verbs) && verbs[number] != verb)
        number++;
    return number;
}

static size_t dtype_number(enum dtype_id id)
{
    size_t number = 0;
    while (number < COUNT_OF(dtype_ids) && dtype_ids[number] != id)
        number++;
    return number;
}

/* Leaves out what the first release would accept and then ignore. */
static struct request understood_part(const struct request *request)
{
    struct request part = {request->verb,
                           .force = request->force,
                           .discard = request->discard,
                           .unattended = request->unattended,
                           .dtype = request->dtype,
                           .globs = request->globs};
    if (request->verb == VERB_STATUS)
        part.json = request->json;
    if (request->verb == VERB_COMMIT || request->verb == VERB_UNMOUNT) {
        part.output = request->output;
        part.shard_size = request->shard_size;
    }
    return part;
}

bool positional_can_carry(const struct request *request)
{
    if (verb_number(request->verb) == COUNT_OF(verbs) ||
        dtype_number(request->dtype) == COUNT_OF(dtype_ids))
        return false;
    /* Comparing the two as text covers every field that is added later. */
    struct request part = understood_part(request);
    AUTO_BUF struct buf whole_text = {0};
    AUTO_BUF struct buf part_text = {0};
    fields_write(&whole_text, request);
    fields_write(&part_text, &part);
    if (whole_text.failed || part_text.failed)
        return false;
    return str_eq(whole_text.data, part_text.data);
}

void positional_write(struct buf *line, const struct request *request)
{
    record_number(line, verb_number(request->verb));
    record_number(line, request->json);
    record_number(line, request->force);
    record_number(line, request->discard);
    record_number(line, request->unattended);
    record_word(line, request->output ? request->output : "");
    record_number(line, request->shard_size);
    record_number(line, dtype_number(request->dtype));
    VEC_EACH (glob, &request->globs)
        record_word(line, *glob);
}

bool positional_read(struct record *record, struct request *request)
{
    uint64_t verb = record_next_number(record);
    request->json = record_next_number(record);
    request->force = record_next_number(record);
    request->discard = record_next_number(record);
    request->unattended = record_next_number(record);
    const char *output = record_next_word(record);
    request->output = *output ? output : NULL;
    request->shard_size = record_next_number(record);
    uint64_t dtype = record_next_number(record);
    if (verb >= COUNT_OF(verbs) || dtype >= COUNT_OF(dtype_ids))
        return FAIL(EINVAL, "the request is malformed");
    request->verb = verbs[verb];
    request->dtype = dtype_ids[dtype];
    while (record_has_more(record))
        if (!VEC_PUSH(&request->globs, record_next_word(record)))
            return false;
    return true;
}
