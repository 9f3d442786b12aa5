#include "quant/experts.h"

#include <fnmatch.h>

#include "arch/architectures.h"
#include "arch/names.h"

struct fusing {
    struct survey *survey;
    const struct fusion *fusions;
    VEC(struct group) split; /* the survey's groups, and one for each expert that is dense */
    struct map by_name;
    size_t pieces_left;
};

static bool refuse_pieces(const struct survey *survey, const struct architecture *architecture)
{
    VEC_EACH (group, &survey->groups)
        if (architecture->pieces && fnmatch(architecture->pieces, group->name, 0) == 0)
            return FAIL(EINVAL,
                        "\"%.300s\" is a piece of what a dense %s has as one tensor, and stfs "
                        "cannot join those; to get the pieces, take \"model_type\" out of a "
                        "copy of the config",
                        group->name, architecture->type);
    return true;
}

static bool list_split(struct fusing *fusing, const struct model *model)
{
    struct survey *survey = fusing->survey;
    size_t next = 0;
    VEC_EACH (tensor, &model->tensors) {
        bool *taken = &survey->taken[model_position(model, tensor)];
        struct group group = {NULL, tensor->name, tensor->spec, .codes.tensor = tensor};
        if (next < survey->groups.count && survey->groups.items[next].codes.tensor == tensor)
            group = survey->groups.items[next++];
        else if (*taken || !find_expert_number(tensor->name))
            continue;
        *taken = true;
        fusing->pieces_left += find_expert_number(group.name) != NULL;
        if (!map_add(&fusing->by_name, group.name, fusing->split.count, NULL) ||
            !VEC_PUSH(&fusing->split, group))
            return false;
    }
    return true;
}

/* `fused` has only its name yet. Returns NULL if there is no such piece. */
static const struct group *find_piece(const struct fusing *fusing, const struct group *fused,
                                      const struct fusion *fusion, size_t piece)
{
    char name[PATH_MAX];
    int stem = (int)(strlen(fused->name) - strlen(fusion->name));
    if (!path_format(name, "%.*s%zu.%s.weight", stem, fused->name, piece / fusion->across,
                     fusion->pieces[piece % fusion->across]))
        return NULL;
    uint32_t position = map_get(&fusing->by_name, name);
    return position == NOT_FOUND ? NULL : &fusing->split.items[position];
}

static bool check_piece(const struct group *piece, const struct group *first)
{
    const struct spec *spec = &piece->spec;
    if (spec->rank != 2 || !spec_count(spec) || spec->dtype->bits < 16 ||
        !spec_same_shape(spec, &first->spec))
        return misfit(piece->codes.tensor);
    return spec->dtype == first->spec.dtype ||
           FAIL(EINVAL, "\"%.300s\" is %s, unlike the other experts; dequantise to their dtype",
                piece->name, spec->dtype->name);
}

static bool fuse(struct fusing *fusing, const struct group *first, const struct fusion *fusion)
{
    struct arena *arena = &fusing->survey->arena;
    struct group fused = {first->scheme, .codes = first->codes, .pieces_across = fusion->across};
    fused.name = arena_printf(arena, "%.*s%s", (int)(find_expert_number(first->name) - first->name),
                              first->name, fusion->name);
    if (!fused.name)
        return false;
    while (find_piece(fusing, &fused, fusion, fused.piece_count))
        fused.piece_count++;
    if (!fused.piece_count || fused.piece_count % fusion->across)
        return FAIL(EINVAL, "a piece of \"%.300s\" is missing", fused.name);
    struct group *pieces = arena_alloc(arena, fused.piece_count * sizeof *pieces);
    for (size_t i = 0; pieces && i < fused.piece_count; i++) {
        pieces[i] = *find_piece(fusing, &fused, fusion, i);
        if (!check_piece(&pieces[i], first) || !group_transpose(&pieces[i], arena))
            return false;
    }
    if (!pieces)
        return false;
    uint64_t shape[] = {fused.piece_count / fusion->across, pieces->spec.shape[0],
                        pieces->spec.shape[1] * fusion->across};
    fused.spec = (struct spec){first->spec.dtype, arena_copy(arena, shape, sizeof shape), 3};
    fused.pieces = pieces;
    fusing->pieces_left -= fused.piece_count;
    return fused.spec.shape && VEC_PUSH(&fusing->survey->groups, fused);
}

/* A fused tensor takes the place of its first piece. */
static bool place(struct fusing *fusing, const struct group *group)
{
    const char *number = find_expert_number(group->name);
    if (!number)
        return VEC_PUSH(&fusing->survey->groups, *group);
    for (const struct fusion *fusion = fusing->fusions; fusion->name; fusion++) {
        const char *rest = number + strlen("0.");
        if (starts_with(number, "0.") && starts_with(rest, *fusion->pieces) &&
            str_eq(rest + strlen(*fusion->pieces), ".weight"))
            return fuse(fusing, group, fusion);
    }
    return true;
}

static bool fuse_all(struct fusing *fusing, const struct model *model)
{
    if (!list_split(fusing, model))
        return false;
    fusing->survey->groups.count = 0;
    VEC_EACH (group, &fusing->split)
        if (!place(fusing, group))
            return false;
    return !fusing->pieces_left ||
           FAIL(EINVAL, "its experts cannot be fused, since their numbers have a gap or they have "
                        "other tensors than three weights");
}

bool experts_fuse(struct survey *survey, const struct finding *blank)
{
    const struct quant_config *config = blank->config;
    /* The dense model of MLX is MLX's own. */
    if (config->method && str_eq(config->method, "mlx"))
        return true;
    const struct architecture *architecture = architecture_of(&config->model);
    if (!architecture->fusions)
        return refuse_pieces(survey, architecture);
    struct fusing fusing = {survey, architecture->fusions};
    bool ok = fuse_all(&fusing, blank->model);
    free(fusing.split.items);
    map_free(&fusing.by_name);
    return ok;
}
