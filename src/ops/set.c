#include "ops/set.h"

#include "base/report.h"
#include "draft/edits.h"
#include "draft/globs.h"
#include "draft/roles.h"
#include "expr/overlay.h"
#include "expr/part.h"
#include "ops/template.h"
#include "tensor/selector.h"
#include "workspace/command.h"

struct setting {
    struct draft *draft;
    struct staged_store *staged_files;
    const struct set_request *request;
    struct set_result *result;
    struct plan plan;
    string_list operands; /* with each path turned into a name */
    string_list texts;    /* for {}; a single NULL if there is none */
    struct globs globs;
    struct map by_name; /* of the result */
    struct change change;
};

/* One tensor in the making. */
struct assembly {
    VEC(struct part) parts;
    VEC(size_t) origins; /* for each part, the position of its tensor in the plan */
    const struct planned *first_tensor;
    const char *first_text, *notes;
    struct spec spec;
    uint64_t *shape;
    size_t axis;
    struct arena arena;
};

void set_result_free(struct set_result *result)
{
    free(result->tensors.items);
    arena_free(&result->arena);
}

static void assembly_free(struct assembly *assembly)
{
    VEC_EACH (part, &assembly->parts)
        expr_unref(part->tensor);
    free(assembly->parts.items);
    free(assembly->origins.items);
    arena_free(&assembly->arena);
}

static bool read_operands(struct setting *setting)
{
    const struct set_request *request = setting->request;
    if (request->operands->count < 2 || request->paths->count != request->operands->count)
        return REFUSE("set needs a NAME and a PART");
    for (size_t i = 0; i < request->operands->count; i++) {
        const char *text = request->operands->items[i], *path = request->paths->items[i];
        if (ends_with(path, DATA_SUFFIX) && !plan_find_tied(&setting->plan, text))
            text = name_of_path(path, setting->plan.source, &setting->result->arena);
        if (!text || !VEC_PUSH(&setting->operands, text))
            return FAIL_AS(ERROR_REQUEST);
    }
    return true;
}

static bool find_texts(struct setting *setting)
{
    struct arena *arena = &setting->result->arena;
    const char *first = setting->operands.items[1];
    struct named_part literal;
    if (!template_find_part(&literal, &setting->plan, first, arena))
        return false;
    if (literal.tensor || !strstr(first, PLACEHOLDER)) {
        if (strstr(setting->operands.items[0], PLACEHOLDER) && !strstr(first, PLACEHOLDER))
            return REFUSE("NAME has " PLACEHOLDER ", so the first PART needs it too");
        return VEC_PUSH(&setting->texts, NULL);
    }
    if (!template_match(first, &setting->plan, &setting->texts, arena))
        return false;
    return setting->texts.count || REFUSE("no tensor matches \"%.200s\"", literal.name);
}

static bool take_first(struct assembly *assembly, const struct spec *spec,
                       const struct set_request *request, bool is_alone)
{
    int64_t rank = (int64_t)spec->rank, axis = request->axis;
    if ((request->has_axis || !is_alone) && (axis < -rank || axis >= rank))
        return REFUSE("%.200s is %s, which has no axis %" PRId64 " to join along",
                      assembly->first_text, spec_label(spec).text, axis);
    assembly->axis = (size_t)(axis < 0 ? axis + rank : axis);
    assembly->shape = arena_copy(&assembly->arena, spec->shape, spec->rank * sizeof *spec->shape);
    assembly->spec = (struct spec){spec->dtype, assembly->shape, spec->rank};
    return assembly->shape;
}

static bool take_next(struct assembly *assembly, const struct spec *spec, const char *text)
{
    const struct spec *first = &assembly->parts.items[0].slice.part;
    bool fits = spec->rank == first->rank;
    for (size_t i = 0; fits && i < spec->rank; i++)
        fits = i == assembly->axis || spec->shape[i] == first->shape[i];
    if (!fits || !spec_same_dtype(spec, first)) {
        error_set(EINVAL, "%.200s is %s, but %.200s is %s", assembly->first_text,
                  spec_label(first).text, text, spec_label(spec).text);
        error_blame(ERROR_REQUEST);
        if (fits)
            return FAIL_HINT("the dtypes must agree, which `stfs cast` can see to");
        if (spec->rank != first->rank)
            return FAIL_HINT("they need as many axes: an index such as @5 drops an axis, a range "
                             "such as @5:6 keeps it, and @None adds one");
        return FAIL_HINT("they may differ only along axis %zu, which --axis chooses",
                         assembly->axis);
    }
    if (!spec->dtype->bits)
        return REFUSE("stfs does not know the dtype %.40s, so it cannot join such tensors",
                      spec->dtype->name);
    uint64_t *length = &assembly->shape[assembly->axis];
    return add_u64(*length, spec->shape[assembly->axis], length) ||
           REFUSE("the result is too large");
}

static bool add_part(struct setting *setting, struct assembly *assembly, const char *text)
{
    struct named_part named;
    struct part part;
    if (!template_find_part(&named, &setting->plan, text, &assembly->arena))
        return false;
    if (!named.tensor)
        return REFUSE("there is no tensor \"%.200s\"; `stfs ls` lists them", named.name);
    if (!plan_check_sound(&setting->plan, named.tensor))
        return false;
    if (!slice_make(&part.slice, named.tensor->spec, named.selector, &assembly->arena)) {
        error_prefix("%.200s, of %s", text, spec_label(named.tensor->spec).text);
        return FAIL_AS(ERROR_REQUEST);
    }
    if (!VEC_PUSH(&assembly->origins, (size_t)(named.tensor - setting->plan.tensors.items)))
        return false;
    if (!VEC_RESERVE(&assembly->parts, 1) ||
        !(part.tensor = planned_expr(&setting->plan, named.tensor)))
        return false;
    assembly->parts.items[assembly->parts.count++] = part;
    if (!notes_join(&assembly->notes, named.tensor->notes, &setting->plan.arena))
        return false;
    if (assembly->parts.count > 1)
        return take_next(assembly, &part.slice.part, text);
    assembly->first_tensor = named.tensor;
    assembly->first_text = text;
    return take_first(assembly, &part.slice.part, setting->request, setting->operands.count == 2);
}

static bool check_new_name(struct setting *setting, const char *name, struct arena *arena)
{
    struct named_part part;
    if (!template_find_part(&part, &setting->plan, name, arena))
        return false;
    if (part.tensor && looks_like_selector(part.selector))
        return REFUSE("NAME must be a whole tensor, and \"%.200s\" is a part; to set a part, write "
                      "its file in " VIEWS_FOLDER "/bin",
                      name);
    return command_check_new_name(setting->draft, name);
}

static bool note_result(struct setting *setting, struct set_tensor made)
{
    struct set_result *result = setting->result;
    uint32_t twin;
    if (!(made.name = arena_strdup(&result->arena, made.name)) ||
        !(made.spec = spec_copy(made.spec, &result->arena)) ||
        !map_add(&setting->by_name, made.name, result->tensors.count, &twin))
        return false;
    if (twin != NOT_FOUND)
        return REFUSE("the first PART matches several tensors, and each would become \"%.200s\"; "
                      "put " PLACEHOLDER " into NAME too",
                      made.name);
    return VEC_PUSH(&result->tensors, made);
}

static bool is_all_of(const struct assembly *assembly, const struct planned *tensor)
{
    const struct slice *slice = &assembly->parts.items[0].slice;
    if (assembly->parts.count > 1 || assembly->first_tensor != tensor || slice->rows)
        return false;
    for (size_t axis = 0; axis < slice->whole->rank; axis++)
        if (!slice_takes_axis_whole(slice, axis))
            return false;
    return spec_same_shape(&slice->part, slice->whole);
}

static struct expr *join_parts(const struct assembly *assembly)
{
    return expr_of_parts(assembly->parts.items, assembly->parts.count, assembly->axis);
}

static bool is_too_dear(const struct expr *joined)
{
    uint64_t size = 0;
    for (size_t i = 0; i < joined->input_count; i++)
        if (!add_u64(size, expr_size(joined->inputs[i]), &size))
            return false;
    return expr_is_too_dear(joined, size);
}

/* The plan gets the copy, so that every later part of this tensor is taken from that too. */
static bool store_tensor(struct setting *setting, struct planned *tensor)
{
    progress_begin("storing", tensor->size);
    struct expr *stored = overlay_flatten(setting->staged_files, tensor->bytes);
    progress_end();
    if (!stored)
        return false;
    setting->result->stored_size += tensor->size;
    expr_unref(tensor->bytes);
    tensor->bytes = stored;
    return true;
}

/* Reading the result would take hours after enough edits, and a commit would have to read it. */
static bool keep_cheap(struct setting *setting, struct assembly *assembly, struct expr **joined)
{
    if (setting->request->choice.dry_run || !is_too_dear(*joined))
        return true;
    for (size_t i = 0; i < assembly->parts.count; i++) {
        struct planned *tensor = &setting->plan.tensors.items[assembly->origins.items[i]];
        if (!tensor->bytes)
            continue;
        if (effort_is_raised(tensor->bytes->effort) && !store_tensor(setting, tensor))
            return false;
        expr_unref(assembly->parts.items[i].tensor);
        assembly->parts.items[i].tensor = expr_ref(tensor->bytes);
    }
    expr_unref(*joined);
    *joined = join_parts(assembly);
    return *joined;
}

static bool put_in_place(struct setting *setting, struct assembly *assembly, const char *name)
{
    const struct planned *before = plan_find(&setting->plan, name);
    bool is_tie = metadata_get(&setting->plan.ties, name);
    if (!before && !is_tie && !check_new_name(setting, name, &assembly->arena))
        return false;
    uint64_t size;
    AUTO_EXPR struct expr *bytes = NULL;
    if (spec_size(&assembly->spec, &size))
        bytes = join_parts(assembly);
    if (!bytes) {
        error_prefix("%.200s", name);
        return FAIL_AS(ERROR_REQUEST);
    }
    if (!keep_cheap(setting, assembly, &bytes))
        return false;
    assembly->spec.extra = before && before->spec ? before->spec->extra : NULL;
    const char *path =
        before ? before->path
               : usual_path(name, draft_naming(setting->draft), DATA_SUFFIX, &assembly->arena);
    struct set_tensor made = {name, &assembly->spec,
                              before   ? SET_REPLACED
                              : is_tie ? SET_UNTIED
                                       : SET_ADDED};
    made.is_as_before = is_all_of(assembly, before);
    if (!path || !note_result(setting, made))
        return false;
    struct tensor_value value = {name, &assembly->spec, bytes, assembly->notes};
    return edit_set_tensor(&setting->change, setting->draft, path, value, false);
}

static bool set_one(struct setting *setting, const char *text)
{
    CLEANUP(assembly_free) struct assembly assembly = {0};
    const string_list *operands = &setting->operands;
    const char *name = template_fill(operands->items[0], text, &assembly.arena);
    const char *first = template_fill(operands->items[1], text, &assembly.arena);
    struct named_part matched;
    if (!name || !first || !template_find_part(&matched, &setting->plan, first, &assembly.arena))
        return false;
    if (matched.tensor && globs_except(&setting->globs, matched.name))
        return true;
    for (size_t i = 1; i < operands->count; i++) {
        const char *part = template_fill(operands->items[i], text, &assembly.arena);
        if (!part || !add_part(setting, &assembly, part))
            return false;
    }
    return put_in_place(setting, &assembly, name);
}

static bool set_in_gate(struct workspace *ws, struct setting *setting)
{
    const struct choice *choice = &setting->request->choice;
    if (!command_check_may_edit(ws) || !plan_build(&setting->plan, &ws->draft))
        return false;
    if (!globs_init(&setting->globs, NULL, choice->excepts, ws->draft.source))
        return false;
    if (!read_operands(setting) || !find_texts(setting))
        return false;
    VEC_EACH (text, &setting->texts)
        if (!set_one(setting, *text))
            return false;
    if (!globs_check_used(&setting->globs))
        return false;
    if (choice->dry_run)
        return true;
    AUTO_BUF struct buf summary = {0};
    size_t count = setting->result->tensors.count;
    buf_str(&summary, "set");
    buf_choice(&summary, &(struct choice){&setting->operands, choice->excepts});
    buf_printf(&summary, " (%zu tensor%s)", count, plural(count));
    return buf_ok(&summary) && command_apply(ws, &setting->change, summary.data);
}

bool set_tensors(struct workspace *ws, const struct set_request *request, struct set_result *result)
{
    struct setting setting = {&ws->draft, &ws->journal.staged_files, request, result};
    if (!command_begin(ws))
        return false;
    bool ok = set_in_gate(ws, &setting);
    change_free(&setting.change);
    plan_free(&setting.plan);
    globs_free(&setting.globs);
    map_free(&setting.by_name);
    free(setting.operands.items);
    free(setting.texts.items);
    command_end(ws);
    return ok;
}
