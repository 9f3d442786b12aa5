#include "journal/words.h"

#include "bytes/blended.h"
#include "bytes/borrowed.h"
#include "bytes/cast.h"
#include "bytes/excerpt.h"
#include "bytes/leaves.h"
#include "bytes/low_rank.h"
#include "bytes/nibbles.h"
#include "bytes/overlay.h"
#include "bytes/transposed.h"
#include "bytes/weave.h"

const char *const change_kind_words[CHANGE_KINDS] = {
    [CHANGE_NEW_STEP] = "step", [CHANGE_SAME_STEP] = "more", [CHANGE_ASIDE] = "aside",
    [CHANGE_QUIET] = "quiet",   [CHANGE_TRAVEL] = "travel",  [CHANGE_UNKEPT] = "unkept",
};

// clang-format off
static const struct bytes_kind *const kinds[] = {
    &blended_kind,
    &borrowed_kind,
    &cast_kind,
    &excerpt_kind,
    &low_rank_kind,
    &overlay_kind,
    &packed_kind,
    &source_tensor_kind,
    &spread_kind,
    &text_kind,
    &transposed_kind,
    &weave_kind,
};
// clang-format on

const struct bytes_kind *bytes_kind_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (str_eq(kinds[i]->name, name))
            return kinds[i];
    return NULL;
}
