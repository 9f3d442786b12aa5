/* Fusing the experts of each mixture into two tensors, and splitting those, as transformers does.
 */
#include "expr/excerpt.h"
#include "expr/weave.h"
#include "parts/listed_modules.h"
#include "parts/mixtures.h"
#include "quant/config.h"

enum { GATE, UP, DOWN };

/* What a weight's name ends with when it is separate, and when it is fused. */
static const struct ending {
    const char *separate, *fused;
} endings[] = {{".weight", ""}, {".weight_scale_inv", "_scale_inv"}};

struct storing {
    const struct parts_step *step;
    struct mixtures *mixtures;
    const struct expert_layout *layout;
    bool fuses;
    const struct mixture *mixture;
    const char *prefix; /* that the mixture gets */
    size_t handled;     /* of its experts' tensors */
    struct arena arena;
};

/* One fused tensor, and the weights of an expert that lie one below the other in it. */
struct fusion_of {
    const char *name;
    const char *const *pieces;
    size_t count;
    const struct ending *ending;
};

static const char *piece_name(struct storing *storing, const char *prefix, struct fusion_of fusion,
                              uint64_t piece)
{
    return arena_printf(&storing->arena, "%s" EXPERTS_PART ".%" PRIu64 ".%s%s", prefix,
                        piece / fusion.count, fusion.pieces[piece % fusion.count],
                        fusion.ending->separate);
}

static const char *fused_name(struct storing *storing, const char *prefix, struct fusion_of fusion)
{
    return arena_printf(&storing->arena, "%s" EXPERTS_PART ".%s%s", prefix, fusion.name,
                        fusion.ending->fused);
}

/* The scales of two weights lie one below the other only if the first fills its last block. */
static bool check_blocks(const struct storing *storing, const char *name, uint64_t rows)
{
    const struct model_config *config = &storing->mixtures->target.config;
    AUTO_SETTINGS struct settings settings = {0};
    const struct config_entry *entry = model_config_find(config, "", SETTINGS_KEY);
    if (entry && !settings_read(&settings, entry->value))
        return false;
    struct json_span size = settings_get(&settings, "weight_block_size");
    uint64_t block = size.at && *size.at == '[' ? strtoull(size.at + 1, NULL, 10) : 0;
    return (block && rows % block == 0) ||
           REFUSE("the rows of \"%.200s\" are no whole number of the config's weight_block_size; "
                  "edit the dense model with -o dequantize",
                  name);
}

static bool check_weight(const struct storing *storing, const struct planned *tensor,
                         struct fusion_of fusion, uint64_t rows)
{
    const struct plan *plan = storing->step->plan;
    bool has_scales = storing->mixtures->target.roles[tensor - plan->tensors.items].scales;
    return fusion.count == 1 || !has_scales || check_blocks(storing, tensor->name, rows);
}

static bool add_piece(struct storing *storing, struct weave_builder *builder,
                      const struct planned *first, const char *name, const char **notes)
{
    const struct parts_step *step = storing->step;
    const struct planned *piece = name ? plan_find(step->plan, name) : NULL;
    if (!piece)
        return name && REFUSE("\"%.200s\" is missing", name);
    if (piece->spec->rank != 2 || !piece->size || !spec_same_shape(piece->spec, first->spec) ||
        !spec_same_dtype(piece->spec, first->spec))
        return REFUSE("\"%.200s\" is %s, but the experts must be matrices like \"%.200s\"", name,
                      spec_label(piece->spec).text, first->name);
    AUTO_EXPR struct expr *bytes = planned_expr(step->plan, piece);
    storing->handled++;
    return bytes && weave_add(builder, bytes, (struct cells){0, piece->size, 1}) &&
           notes_join(notes, piece->notes, &storing->arena) && rework_remove(step->rework, name);
}

static bool fuse(struct storing *storing, struct fusion_of fusion)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    const struct mixture *mixture = storing->mixture;
    const char *name = piece_name(storing, mixture->prefix, fusion, 0), *notes = NULL;
    const struct planned *first = name ? plan_find(storing->step->plan, name) : NULL;
    if (!first)
        return name;
    for (uint64_t i = 0; i < mixture->count * fusion.count; i++)
        if (!add_piece(storing, &builder, first, piece_name(storing, mixture->prefix, fusion, i),
                       &notes))
            return false;
    const uint64_t *matrix = first->spec->shape;
    uint64_t shape[] = {mixture->count, matrix[0] * fusion.count, matrix[1]};
    AUTO_EXPR struct expr *bytes = weave_finish(&builder);
    return bytes && check_weight(storing, first, fusion, matrix[0]) &&
           (name = fused_name(storing, storing->prefix, fusion)) &&
           rework_put(storing->step->rework,
                      (struct tensor_value){name, &(struct spec){first->spec->dtype, shape, 3},
                                            bytes, notes});
}

static bool split(struct storing *storing, struct fusion_of fusion)
{
    const struct parts_step *step = storing->step;
    const char *name = fused_name(storing, storing->mixture->prefix, fusion);
    const struct planned *whole = name ? plan_find(step->plan, name) : NULL;
    if (!whole)
        return name;
    const uint64_t *shape = whole->spec->shape;
    uint64_t count = storing->mixture->count * fusion.count;
    if (whole->spec->rank != 3 || shape[0] != storing->mixture->count || shape[1] % fusion.count ||
        whole->size % count)
        return REFUSE("\"%.200s\" is %s, which is not one matrix for each expert", name,
                      spec_label(whole->spec).text);
    uint64_t matrix[] = {shape[1] / fusion.count, shape[2]}, size = whole->size / count;
    struct spec spec = {whole->spec->dtype, matrix, 2};
    AUTO_EXPR struct expr *bytes = planned_expr(step->plan, whole);
    if (!bytes || !check_weight(storing, whole, fusion, matrix[0]))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        AUTO_EXPR struct expr *piece = expr_excerpt(bytes, i * size, size);
        struct tensor_value value = {piece_name(storing, storing->prefix, fusion, i), &spec, piece,
                                     whole->notes};
        if (!piece || !value.name || !rework_put(step->rework, value))
            return false;
    }
    storing->handled++;
    return rework_remove(step->rework, name);
}

static const struct planned *find_weight(struct storing *storing, struct fusion_of fusion)
{
    const char *prefix = storing->mixture->prefix;
    const char *name = storing->fuses ? piece_name(storing, prefix, fusion, 0)
                                      : fused_name(storing, prefix, fusion);
    return name ? plan_find(storing->step->plan, name) : NULL;
}

/* Some models keep the matrices the other way round, under the same names. */
static bool check_orientation(struct storing *storing, struct fusion_of up, struct fusion_of down)
{
    const struct planned *inward = find_weight(storing, up), *outward = find_weight(storing, down);
    size_t rank = storing->fuses ? 2 : 3;
    if (inward && outward && inward->spec->rank == rank && outward->spec->rank == rank) {
        const uint64_t *a = inward->spec->shape + rank - 2, *b = outward->spec->shape + rank - 2;
        if (a[1] == b[0] && a[0] == b[1] * (storing->fuses ? 1 : up.count))
            return true;
    }
    return REFUSE("%.200s* does not have the usual weights of [outputs, inputs], so stfs cannot "
                  "tell how to %s them; if they are quantised, add -o dequantize",
                  storing->mixture->prefix, storing->fuses ? "fuse" : "split");
}

/* Returns `name` with the part `from` of a pair of the layout changed, or as it is. */
static const char *change_part(struct storing *storing, const char *name, const char *part,
                               const char *const *pair)
{
    const char *from = pair[!storing->fuses];
    if (!from || !starts_with(part, from) || part[strlen(from)] != '.')
        return name;
    return arena_printf(&storing->arena, "%.*s%s%s", (int)(part - name), name, pair[storing->fuses],
                        part + strlen(from));
}

static bool rename_others(struct storing *storing)
{
    size_t count = 0;
    VEC_EACH (member, &storing->mixture->members) {
        bool is_experts = member->role == EXPERT_ONE || member->role == EXPERT_ALL;
        count += is_experts;
        if (is_experts)
            continue;
        const char *rest =
            change_part(storing, member->rest, member->rest, storing->layout->routers);
        const char *name =
            rest ? arena_printf(&storing->arena, "%s%s", storing->prefix, rest) : NULL;
        if (!name || (!str_eq(name, member->tensor->name) &&
                      !rework_move(storing->step->rework, member->tensor->name, name)))
            return false;
    }
    return count == storing->handled ||
           REFUSE("the experts of %.200s* have other tensors than weights and FP8's block scales; "
                  "if they are quantised, add -o dequantize",
                  storing->mixture->prefix);
}

static bool store_mixture(struct storing *storing)
{
    const char *const *pieces = storing->layout->pieces, *prefix = storing->mixture->prefix;
    const char *dot = memrchr(prefix, '.', strlen(prefix) - 1);
    struct fusion_of up = {FUSED_UP, pieces, 2, endings},
                     down = {FUSED_DOWN, pieces + DOWN, 1, endings};
    if (!pieces[GATE])
        up = (struct fusion_of){pieces[UP], pieces + UP, 1, endings};
    storing->handled = 0;
    storing->prefix =
        change_part(storing, prefix, dot ? dot + 1 : prefix, storing->layout->modules);
    if (!storing->prefix || !check_orientation(storing, up, down))
        return false;
    for (; up.ending < endings + COUNT_OF(endings); down.ending = ++up.ending)
        if (!(storing->fuses ? fuse(storing, up) && fuse(storing, down)
                             : split(storing, up) && split(storing, down)))
            return false;
    return rename_others(storing);
}

static bool check_listed(void *context, const char *entry, string_list *new, struct arena *arena)
{
    const struct storing *storing = context;
    const char *module = storing->layout->modules[!storing->fuses];
    struct listed_part part;
    (void)arena;
    bool names_weights = listed_part_find(&part, entry, EXPERTS_PART) &&
                         (part.digits || part.is_some_numbers || strstr(part.next, "_proj"));
    if (names_weights || (module && listed_part_find(&part, entry, module)))
        return FAIL(EINVAL, "names a module that would get another name");
    return VEC_PUSH(new, entry);
}

/* The names decide for a type that stfs does not know, and the review then holds the commit. */
static void find_layout(struct storing *storing)
{
    struct model_config *config = &storing->mixtures->target.config;
    const char *type = model_config_type(config, mixtures_homes(storing->mixtures)->items[0]);
    const char *name = "";
    VEC_EACH (member, &storing->mixture->members)
        name =
            member->role == EXPERT_ONE || member->role == EXPERT_ALL ? member->tensor->name : name;
    storing->layout = expert_layout_of(type, name);
    if (!storing->layout)
        storing->layout = expert_layout_of(NULL, name);
}

bool experts_store(struct mixtures *mixtures, const struct parts_step *step, bool fuses,
                   size_t *count)
{
    struct storing storing = {step, mixtures, .fuses = fuses};
    bool ok = true;
    for (size_t i = 0; ok && i < mixtures->all.count; i++) {
        storing.mixture = &mixtures->all.items[i];
        if (storing.mixture->is_fused == fuses)
            continue;
        ++*count;
        find_layout(&storing);
        ok = store_mixture(&storing);
    }
    ok = ok && (!*count || listed_modules_follow(step->files, step->plan, mixtures->target.prefix,
                                                 (struct module_renaming){check_listed, &storing}));
    arena_free(&storing.arena);
    return ok;
}
