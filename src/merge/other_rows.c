#include "merge/other_rows.h"

#include "arch/components.h"
#include "arch/names.h"
#include "format/component.h"
#include "merge/vocabulary.h"

struct rows {
    const char *what; /* for messages */
    bool (*read)(struct vocabulary *vocabulary, struct reading_place place);
    bool (*are_in)(const struct named_spec *tensor, size_t count);
};

/* An embedding is often padded to a round number of rows. */
static bool has_tokens(const struct named_spec *tensor, size_t count)
{
    uint64_t rows = tensor->spec->shape[0];
    return name_is(tensor->name, IS_TOKEN_TABLE) ||
           (count && rows >= count && rows <= count + count / 16);
}

static bool has_labels(const struct named_spec *tensor, size_t count)
{
    return tensor->spec->shape[0] == count && name_is(tensor->name, HAS_LABELS);
}

static bool compare_rows(const struct row_comparison *comparison, const char *component,
                         const char *prefix, const struct rows *rows)
{
    char folder[PATH_MAX];
    AUTO_ARENA struct arena arena = {0};
    AUTO_VOCABULARY struct vocabulary own = {0};
    AUTO_VOCABULARY struct vocabulary theirs = {0};
    path_folder(folder, comparison->other->path);
    if (!rows->read(&own, (struct reading_place){comparison->files, NULL, prefix}))
        return false;
    if (!own.by_id.count && !own.digest)
        return true;
    if (!rows->read(&theirs, (struct reading_place){comparison->files, folder, prefix}))
        return false;
    struct vocabulary_difference difference = vocabulary_compare(&own, &theirs);
    if (!difference.clashes && !difference.has_other_file)
        return true;
    size_t id = difference.first_clash;
    const char *example =
        difference.has_other_file
            ? "their files differ"
            : arena_printf(&arena, "%zu differ%s; %zu is \"%.60s\" there and \"%.60s\" here",
                           difference.clashes, difference.clashes == 1 ? "s" : "", id,
                           theirs.by_id.items[id], own.by_id.items[id]);
    if (!example)
        return false;
    for (uint32_t i = 0; i < comparison->count; i++) {
        const struct named_spec *tensor = &comparison->tensors[i];
        if (!comparison->chosen[i] || !starts_with(tensor->name, component) ||
            !tensor->spec->rank || !rows->are_in(tensor, own.by_id.count))
            continue;
        const char *message =
            arena_printf(&arena,
                         "%s numbers its %s otherwise than TARGET (%s), so %s mixes the "
                         "rows of different %s; undo it, and leave \"%s\" out with --except",
                         comparison->other->path, rows->what, example, comparison->doer, rows->what,
                         tensor->name);
        if (!message || !comparison->warn(comparison->context, i, message))
            return false;
    }
    return true;
}

bool compare_other_rows(const struct row_comparison *comparison)
{
    static const struct rows tokens = {"tokens", vocabulary_of_tokens, has_tokens};
    static const struct rows labels = {"labels", vocabulary_of_labels, has_labels};
    const struct source *source = comparison->own;
    if (!source_is_pipeline(source))
        return compare_rows(comparison, "", "", &tokens) &&
               compare_rows(comparison, "", "", &labels);
    VEC_EACH (component, &source->components) {
        char prefix[PATH_MAX];
        if (!is_text_encoder(component->prefix))
            continue;
        if (!tokenizer_path(prefix, component->prefix, "") ||
            !compare_rows(comparison, component->prefix, prefix, &tokens))
            return false;
    }
    return true;
}
