#include "journal/words.h"

#include "expr/blended.h"
#include "expr/borrowed.h"
#include "expr/cast.h"
#include "expr/excerpt.h"
#include "expr/formula.h"
#include "expr/leaves.h"
#include "expr/low_rank.h"
#include "expr/nibbles.h"
#include "expr/overlay.h"
#include "expr/recoded.h"
#include "expr/strided.h"
#include "expr/tiled.h"
#include "expr/transposed.h"
#include "expr/weave.h"
#include "format/source_tensor.h"
#include "quant/coded.h"
#include "quant/scaled.h"

const char *const change_kind_words[CHANGE_KINDS] = {
    [CHANGE_NEW_STEP] = "step", [CHANGE_SAME_STEP] = "more",   [CHANGE_ASIDE] = "aside",
    [CHANGE_QUIET] = "quiet",   [CHANGE_UNDO_REDO] = "travel", [CHANGE_UNKEPT] = "unkept",
};

// clang-format off
static const struct expr_kind *const kinds[] = {
    &blended_kind,
    &borrowed_kind,
    &cast_kind,
    &coded_kind,
    &excerpt_kind,
    &formula_kind,
    &low_rank_kind,
    &overlay_kind,
    &packed_kind,
    &recoded_kind,
    &scaled_kind,
    &source_tensor_kind,
    &spread_kind,
    &strided_kind,
    &text_kind,
    &tiled_kind,
    &transposed_kind,
    &weave_kind,
    &zeros_kind,
};
// clang-format on

const struct expr_kind *expr_kind_at(size_t position)
{
    return position < COUNT_OF(kinds) ? kinds[position] : NULL;
}

const struct expr_kind *expr_kind_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (str_eq(kinds[i]->name, name))
            return kinds[i];
    return NULL;
}

bool is_storable_path(const char *path)
{
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        bool is_dots = length <= 2 && strspn(part, ".") == length;
        if (is_dots || length > NAME_MAX)
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

bool is_storable_face(const struct face *face, const struct detail *fields)
{
    if ((face->kind == FACE_LINK) != (fields->target != NULL))
        return false;
    bool has_key_of_entry = fields->key && face->nature != NATURE_METADATA;
    if (has_key_of_entry != (fields->entry != NULL))
        return false;
    if (face->kind != FACE_FILE)
        return !face->bytes && face->nature == NATURE_PLAIN;
    switch (face->nature) {
    case NATURE_TENSOR:
        return face->origin != NO_ORIGIN || (face->bytes && fields->spec);
    case NATURE_SPEC:
        return face->origin != NO_ORIGIN || fields->spec;
    default:
        return face->bytes || face->nature == NATURE_METADATA;
    }
}
