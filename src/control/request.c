#include "control/request.h"

#include "control/convert.h"
#include "control/diff.h"
#include "control/live_model.h"
#include "control/unmount.h"
#include "ops/verbs.h"

static const struct command *const verbs[] = {VERBS(VERB_ADDRESS)};
static const struct command parts[] = {
    {VERB_UNMOUNT, .answer = prepare_unmount},
    {VERB_RESUMED, .answer = find_resumed},
    {VERB_CONVERT, .answer = request_convert,
     .parameters = {[CONVERT_TO_GGUF] = {"TYPE"}, [CONVERT_FROM_GGUF] = {"DTYPE"}}},
    {VERB_LIVE_MODEL, .answer = request_live_model},
    {VERB_DIFF, .answer = request_diff,
     .parameters = {[DIFF_SORT] = {"--sort"}, [DIFF_BEFORE] = {"A"}, [DIFF_AFTER] = {"B"}}},
    {VERB_SAME_FILE, .answer = request_same_file, .parameters = {{"FILE", .repeats = true}}},
    {VERB_CONFIRM},
};

const struct command *request_find_verb(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (str_eq(name, verbs[i]->name))
            return verbs[i];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (str_eq(name, parts[i].name))
            return &parts[i];
    return NULL;
}
