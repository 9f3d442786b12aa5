/* A config may name the file that transformers loads, and must then name the one that is saved. */
#include "arch/config.h"
#include "draft/roles.h"
#include "format/component.h"
#include "format/locate/weights_hint.h"
#include "review/companion_text.h"
#include "review/rules.h"

/* One component's. */
struct naming_check {
    struct review *review;
    const char *prefix, *path, *shown_as;
    const char *own; /* the file that will name its weights, in its folder */
    struct buf text;
    struct weights_hint before, after;
};

static const char *saved_name(const struct layout *layout, size_t component)
{
    VEC_EACH (index, &layout->indexes)
        if (index->component == component)
            return index->name;
    VEC_EACH (file, &layout->files)
        if (file->component == component && layout_keeps(file))
            return file->name;
    return NULL;
}

static bool moves_weights(const struct review *review)
{
    return review->to.output || !review->saves_files;
}

/* As beside an adapter or a projector, whose config is another model's. */
static bool is_carried(const struct naming_check *check, const char *name, bool *carried)
{
    char path[PATH_MAX];
    struct companion found = {FATE_NONE};
    *carried = false;
    if (strchr(name, '/') || !path_format(path, "%s%s", check->prefix, name))
        return true;
    const struct planned_file *file = plan_find_file(&check->review->plan, path);
    VEC_EACH (taken, &check->review->carried)
        if (str_eq(taken->path, path))
            found = taken->found;
    if (!file && found.fate == FATE_NONE &&
        !companion_find(&check->review->companions, path, &found))
        return false;
    *carried = file ? file->bytes != NULL : found.fate == FATE_CARRIED;
    return true;
}

/* A variant's index cannot be named there, and is found by its usual name instead. */
static bool follow(const struct naming_check *check)
{
    AUTO_BUF struct buf text = {0};
    size_t end = check->after.offset + check->after.length;
    buf_add(&text, check->text.data, check->after.offset);
    if (weights_hint_can_name(check->own))
        buf_json_stored(&text, check->own);
    else
        buf_str(&text, "null");
    buf_add(&text, check->text.data + end, check->text.length - end);
    return companion_text_set(check->review, check->path, &text) &&
           plan_notice(&check->review->plan, "\"" WEIGHTS_KEY "\" of %s follows the weights to %s",
                       check->path, check->own);
}

static bool check_name(const struct naming_check *check)
{
    const char *named = check->after.name;
    bool is_edited = !str_eq(named, check->before.name), carried;
    bool is_found_unnamed = !*named && starts_with(check->own, "model.safetensors");
    if (str_eq(named, check->own) || is_found_unnamed || (!is_edited && !*named))
        return true;
    if (!is_carried(check, is_edited ? check->before.name : named, &carried))
        return false;
    if (carried && *check->before.name)
        return true;
    if (!is_edited)
        return !moves_weights(check->review) || follow(check);
    /* An edit of the config in .as/model starts from the name that it has there. */
    if (moves_weights(check->review) && *named && *check->before.name) {
        if (!is_carried(check, named, &carried))
            return false;
        if (!carried)
            return follow(check);
    }
    return plan_warn(&check->review->plan, WARNING_CONFIG, check->shown_as,
                     "transformers would not load the weights that are saved; set \"" WEIGHTS_KEY
                     "\" to \"%s\"",
                     check->own);
}

static bool check_component(struct naming_check *check)
{
    struct arena *arena = &check->review->plan.arena;
    AUTO_BUF struct buf before = {0};
    check->path = arena_printf(arena, "%s" CONFIG_FILE, check->prefix);
    check->shown_as = arena_printf(arena, COMPANIONS_FOLDER "/%s" CONFIG_FILE, check->prefix);
    if (!check->path || !check->shown_as)
        return false;
    const struct planned_file *edited = plan_find_file(&check->review->plan, check->path);
    if (edited ? expr_is_suspect(edited->bytes) : !moves_weights(check->review))
        return true;
    if (!companion_text(check->review, check->path, BEFORE, &before) ||
        !companion_text(check->review, check->path, AFTER, &check->text))
        return false;
    if (!weights_hint_parse(&check->before, &before) ||
        !weights_hint_parse(&check->after, &check->text))
        return false;
    return !check->text.length || check_name(check);
}

bool review_named_weights_in(struct review *review, const struct layout *layout)
{
    bool ok = true;
    if (layout->container->is_gguf)
        return true;
    for (size_t i = 0; ok && i < component_count(review->plan.source); i++) {
        struct naming_check check = {review, component_at(review->plan.source, i).prefix};
        const char *saved = saved_name(layout, i);
        check.own = saved ? saved + strlen(check.prefix) : NULL;
        ok = !saved || check_component(&check);
        buf_free(&check.text);
    }
    return ok;
}

bool review_named_weights(struct review *review)
{
    return review_named_weights_in(review, &review->layout);
}
