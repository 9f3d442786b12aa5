#include "journal/words.h"

#include "bytes/cast.h"
#include "bytes/leaves.h"
#include "bytes/overlay.h"

const char *const change_kind_words[CHANGE_KINDS] = {
    [CHANGE_NEW_STEP] = "step", [CHANGE_SAME_STEP] = "more", [CHANGE_ASIDE] = "aside",
    [CHANGE_QUIET] = "quiet",   [CHANGE_TRAVEL] = "travel",  [CHANGE_UNKEPT] = "unkept",
};

static const struct bytes_kind *const kinds[] = {
    &cast_kind,
    &overlay_kind,
    &source_tensor_kind,
    &text_kind,
};

const struct bytes_kind *bytes_kind_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (str_eq(kinds[i]->name, name))
            return kinds[i];
    return NULL;
}
