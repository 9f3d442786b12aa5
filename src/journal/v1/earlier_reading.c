#include "journal/v1/earlier_reading.h"

#include "journal/head.h"

struct source *open_for_edits(const struct stage *stage, source_opener *opener, const char *path,
                              struct source_options options)
{
    struct source *source = opener(path, options);
    struct error cause = *last_error();
    if (!options.dequantize || !stage_is_attached(stage) ||
        (source && head_peek_is_for(stage, source)))
        return source;
    options.unrefined = true;
    AUTO_SOURCE struct source *earlier = opener(path, options);
    if (!earlier || !head_peek_is_for(stage, earlier)) {
        *last_error() = cause;
        return source;
    }
    earlier->misreading =
        arena_strdup(&earlier->arena, source ? "this stfs reads them otherwise" : cause.message);
    source_unref(source);
    return earlier->misreading ? source_ref(earlier) : NULL;
}
