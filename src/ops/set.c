#include "base/report.h"
#include "base/text.h"
#include "draft/edits.h"
#include "draft/globs.h"
#include "draft/roles.h"
#include "edit/storing.h"
#include "expr/part.h"
#include "format/gguf/settings.h"
#include "listing/rows.h"
#include "ops/edit.h"
#include "ops/part_source.h"
#include "ops/template.h"
#include "tensor/selector.h"

enum { NAME_AND_PARTS, AXIS };

struct set_tensor {
    const char *name;
    const struct spec *spec;
    enum { SET_ADDED, SET_REPLACED, SET_UNTIED } outcome;
    bool is_as_before; /* its one PART is all of itself */
};

struct setting {
    struct edit *edit;
    struct plan *plan;
    struct other_models others;
    int64_t axis;
    string_list operands; /* with each path turned into a name */
    VEC(struct part_source) parts;
    string_list texts; /* for {}; a single NULL if there is none */
    struct globs globs;
    VEC(struct set_tensor) made;
    struct map by_name;   /* of those */
    uint64_t stored_size; /* of the PARTs that were copied into the stage, to keep reads quick */
    struct arena arena;
};

/* One tensor in the making. */
struct assembly {
    VEC(struct part) parts;
    VEC(size_t) origins; /* for each part, its tensor's position in the plan, or NOT_FOUND */
    const struct planned *first_tensor;
    const char *first_text, *notes;
    struct spec spec;
    uint64_t *shape;
    size_t axis;
    struct arena arena;
};

static void setting_free(struct setting *setting)
{
    other_models_free(&setting->others);
    free(setting->operands.items);
    free(setting->parts.items);
    free(setting->texts.items);
    globs_free(&setting->globs);
    free(setting->made.items);
    map_free(&setting->by_name);
    arena_free(&setting->arena);
}

static void assembly_free(struct assembly *assembly)
{
    VEC_EACH (part, &assembly->parts)
        expr_unref(part->tensor);
    free(assembly->parts.items);
    free(assembly->origins.items);
    arena_free(&assembly->arena);
}

static bool read_axis(const struct request *request, int64_t *axis)
{
    const char *text = request_argument(request, AXIS);
    uint64_t number;
    if (!text)
        return true;
    if (!parse_u64(text + (*text == '-'), &number) || number > INT32_MAX)
        return REFUSE("--axis: \"%.40s\" is not the number of an axis", text);
    *axis = *text == '-' ? -(int64_t)number : (int64_t)number;
    return true;
}

static bool prepare(struct request *request)
{
    int64_t axis;
    return read_axis(request, &axis);
}

static bool read_arguments(struct setting *setting, const struct request *request)
{
    const string_list *operands = &request->arguments[NAME_AND_PARTS];
    if (!read_axis(request, &setting->axis))
        return false;
    if (operands->count < 2 || request->part_paths.count != operands->count)
        return REFUSE("set needs a NAME and a PART");
    for (size_t i = 0; i < operands->count; i++) {
        const char *text = operands->items[i], *path = request->part_paths.items[i];
        if (ends_with(path, DATA_SUFFIX) && !plan_find_tied(setting->plan, text))
            text = name_of_path(path, setting->plan->source, &setting->arena);
        if (!text || !VEC_PUSH(&setting->operands, text))
            return FAIL_AS(ERROR_REQUEST);
        struct part_source part;
        if (i && !(part_source_find(&part, &setting->others, setting->plan, text,
                                    request_part_model(request, i)) &&
                   VEC_PUSH(&setting->parts, part)))
            return false;
    }
    return true;
}

static bool find_texts(struct setting *setting)
{
    struct arena *arena = &setting->arena;
    const struct plan *plan = setting->parts.items[0].plan;
    const char *first = setting->parts.items[0].text;
    struct named_part literal;
    if (!template_find_part(&literal, plan, first, arena))
        return false;
    if (literal.tensor || !strstr(first, PLACEHOLDER)) {
        if (strstr(setting->operands.items[0], PLACEHOLDER) && !strstr(first, PLACEHOLDER))
            return REFUSE("NAME has " PLACEHOLDER ", so the first PART needs it too");
        return VEC_PUSH(&setting->texts, NULL);
    }
    if (!template_match(first, plan, &setting->texts, arena))
        return false;
    return setting->texts.count || REFUSE("no tensor matches \"%.200s\"", literal.name);
}

static bool take_first(struct assembly *assembly, const struct spec *spec,
                       const struct setting *setting)
{
    int64_t rank = (int64_t)spec->rank, axis = setting->axis;
    bool needs_axis = request_argument(setting->edit->request, AXIS) || setting->operands.count > 2;
    if (needs_axis && (axis < -rank || axis >= rank))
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
    if (spec->dtype->kind == KIND_OPAQUE)
        return REFUSE("stfs does not know the dtype %.40s, so it cannot join such tensors",
                      spec->dtype->name);
    uint64_t *length = &assembly->shape[assembly->axis];
    return add_u64(*length, spec->shape[assembly->axis], length) ||
           REFUSE("the result is too large");
}

static bool find_tensor(struct named_part *named, struct part_source from, const char *text,
                        struct arena *arena)
{
    if (!text || !template_find_part(named, from.plan, text, arena))
        return false;
    if (!named->tensor)
        return part_source_refuse(from, named->name);
    return from.other ? other_model_check_dense(from.other, named->tensor)
                      : plan_check_sound(from.plan, named->tensor);
}

/* A conversion reorders the rows of some tensors, transposes others, and adds 1 to some norms. */
static bool check_same_form(const struct plan *own, const char *name, const struct plan *from,
                            const char *its_name)
{
    bool is_gguf = source_is_gguf(own->source);
    const char *in_gguf = is_gguf ? name : its_name;
    if (is_gguf == source_is_gguf(from->source) ||
        !(starts_with(in_gguf, GGUF_LAYER_STACK) || str_eq(in_gguf, "output_norm.weight")))
        return true;
    return REFUSE(
        "only one of %s and TARGET is GGUF, which may hold \"%.200s\" in another order or "
        "form; `stfs convert` one of them first",
        from->source->path, in_gguf);
}

static bool add_part(struct setting *setting, struct assembly *assembly, const char *name,
                     struct part_source from, const char *text)
{
    struct named_part named;
    struct part part;
    if (!find_tensor(&named, from, text, &assembly->arena) ||
        !check_same_form(setting->plan, name, from.plan, named.tensor->name))
        return false;
    if (!slice_make(&part.slice, named.tensor->spec, named.selector, &assembly->arena)) {
        error_prefix("%.200s, of %s", text, spec_label(named.tensor->spec).text);
        return FAIL_AS(ERROR_REQUEST);
    }
    size_t origin = from.other ? NOT_FOUND : (size_t)(named.tensor - from.plan->tensors.items);
    if (!VEC_PUSH(&assembly->origins, origin))
        return false;
    if (!VEC_RESERVE(&assembly->parts, 1) || !(part.tensor = part_source_bytes(from, named.tensor)))
        return false;
    assembly->parts.items[assembly->parts.count++] = part;
    if (!notes_join(&assembly->notes, part_source_notes(from, named.tensor), &setting->plan->arena))
        return false;
    if (assembly->parts.count > 1)
        return take_next(assembly, &part.slice.part, text);
    assembly->first_tensor = named.tensor;
    assembly->first_text = text;
    return take_first(assembly, &part.slice.part, setting);
}

static bool check_new_name(struct setting *setting, const char *name, struct arena *arena)
{
    struct named_part part;
    if (!template_find_part(&part, setting->plan, name, arena))
        return false;
    if (part.tensor && looks_like_selector(part.selector))
        return REFUSE("NAME must be a whole tensor, and \"%.200s\" is a part; to set a part, write "
                      "its file in " VIEWS_FOLDER "/bin",
                      name);
    return edit_check_new_name(setting->edit, name);
}

static bool note_result(struct setting *setting, struct set_tensor made)
{
    uint32_t twin;
    if (!(made.name = arena_strdup(&setting->arena, made.name)) ||
        !(made.spec = spec_copy(made.spec, &setting->arena)) ||
        !map_add(&setting->by_name, made.name, setting->made.count, &twin))
        return false;
    if (twin != NOT_FOUND)
        return REFUSE("the first PART matches several tensors, and each would become \"%.200s\"; "
                      "put " PLACEHOLDER " into NAME too",
                      made.name);
    return VEC_PUSH(&setting->made, made);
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

/* Reading the result would take hours after enough edits, and a commit would have to read it. */
static bool keep_cheap(struct setting *setting, struct assembly *assembly, struct expr **joined)
{
    if (setting->edit->request->dry_run || !is_too_dear(*joined))
        return true;
    for (size_t i = 0; i < assembly->parts.count; i++) {
        size_t origin = assembly->origins.items[i];
        struct planned *tensor = origin == NOT_FOUND ? NULL : &setting->plan->tensors.items[origin];
        if (!tensor || !tensor->bytes)
            continue;
        if (effort_is_raised(tensor->bytes->effort) &&
            !store_planned(setting->edit->staged_files, tensor, &setting->stored_size))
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
    const struct planned *before = plan_find(setting->plan, name);
    bool is_tie = metadata_get(&setting->plan->ties, name);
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
    const char *path = before ? before->path
                              : usual_path(name, draft_naming(setting->edit->draft), DATA_SUFFIX,
                                           &assembly->arena);
    struct set_tensor made = {name, &assembly->spec,
                              before   ? SET_REPLACED
                              : is_tie ? SET_UNTIED
                                       : SET_ADDED};
    made.is_as_before = is_all_of(assembly, before);
    if (!path || !note_result(setting, made))
        return false;
    struct tensor_value value = {name, &assembly->spec, bytes, assembly->notes};
    return edit_set_tensor(&setting->edit->change, setting->edit->draft, path, value, false);
}

static bool leave_out_excepted(struct setting *setting)
{
    struct part_source first = setting->parts.items[0];
    size_t kept = 0;
    VEC_EACH (text, &setting->texts) {
        AUTO_ARENA struct arena arena = {0};
        const char *part = template_fill(first.text, *text, &arena);
        struct named_part matched;
        if (!part || !template_find_part(&matched, first.plan, part, &arena))
            return false;
        if (!matched.tensor || !globs_except(&setting->globs, matched.name))
            setting->texts.items[kept++] = *text;
    }
    setting->texts.count = kept;
    return true;
}

static bool secure_others(struct setting *setting)
{
    VEC_EACH (part, &setting->parts) {
        for (size_t i = 0; part->other && i < setting->texts.count; i++) {
            AUTO_ARENA struct arena arena = {0};
            struct named_part named;
            const char *text = template_fill(part->text, setting->texts.items[i], &arena);
            if (!find_tensor(&named, *part, text, &arena))
                return false;
            other_model_want(part->other, named.tensor);
        }
    }
    return other_models_secure(&setting->others);
}

static bool set_one(struct setting *setting, const char *text)
{
    CLEANUP(assembly_free) struct assembly assembly = {0};
    const char *name = template_fill(setting->operands.items[0], text, &assembly.arena);
    if (!name)
        return false;
    VEC_EACH (part, &setting->parts)
        if (!add_part(setting, &assembly, name, *part,
                      template_fill(part->text, text, &assembly.arena)))
            return false;
    return put_in_place(setting, &assembly, name);
}

static const char *const outcome_words[] = {
    [SET_ADDED] = "added", [SET_REPLACED] = "replaced", [SET_UNTIED] = "untied"};

static void add_json(struct buf *out, const struct setting *setting)
{
    json_begin_list(out, "set");
    VEC_EACH (tensor, &setting->made) {
        json_begin_object(out, NULL);
        json_put_text(out, "name", tensor->name);
        json_put_text(out, "dtype", tensor->spec->dtype->name);
        json_put_counts(out, "shape", tensor->spec->shape, tensor->spec->rank);
        json_put_text(out, "outcome", outcome_words[tensor->outcome]);
        json_end_object(out);
    }
    json_end_list(out);
}

static void add_text(struct buf *out, const struct setting *setting)
{
    const struct request *request = setting->edit->request;
    AUTO_ROWS struct rows rows = {0};
    for (size_t outcome = 0; outcome < COUNT_OF(outcome_words); outcome++) {
        VEC_EACH (tensor, &setting->made)
            if (tensor->outcome == outcome)
                rows_add(&rows,
                         (struct fold_entry){tensor->name, NULL, spec_label(tensor->spec).text});
        buf_rows(out, (struct row_style){outcome_words[outcome], request->fold}, &rows);
    }
    size_t count = setting->made.count;
    buf_printf(out, "%s %zu tensor%s\n", request->dry_run ? "would set" : "set", count,
               plural(count));
}

/* A range may reach past the end of its axis, so one on the wrong axis can take everything. */
static void warn_of_no_change(const struct setting *setting)
{
    const struct set_tensor *first = NULL;
    size_t count = 0;
    VEC_EACH (tensor, &setting->made)
        if (tensor->is_as_before && !count++)
            first = tensor;
    if (first)
        notice("warning: %zu tensor%s (\"%s\"%s) did not change, since PART takes all of %s; check "
               "its axes",
               count, plural(count), first->name, count > 1 ? " is the first" : "",
               spec_label(first->spec).text);
}

static bool set(struct edit *edit)
{
    CLEANUP(setting_free) struct setting setting = {edit, &edit->plan, edit_other_models(edit)};
    if (!globs_init(&setting.globs, NULL, edit->choice.excepts, edit->plan.source))
        return false;
    if (!read_arguments(&setting, edit->request) || !find_texts(&setting) ||
        !leave_out_excepted(&setting) || !secure_others(&setting))
        return false;
    VEC_EACH (text, &setting.texts)
        if (!set_one(&setting, *text))
            return false;
    buf_choice(&edit->summary, &(struct choice){&setting.operands});
    if (!globs_check_used(&setting.globs) || !edit_apply(edit, setting.made.count, "tensor"))
        return false;
    (edit->request->json ? add_json : add_text)(edit->out, &setting);
    warn_of_no_change(&setting);
    tell_of_storing(setting.stored_size);
    return true;
}

const struct command set_command = {
    .name = "set",
    .synopsis = "set [-n] [--json] [--commit] TARGET NAME PART... [--axis N] [--except GLOB]...",
    .summary = "Stage a tensor, new or not, that is made of parts of others.",
    .help = "A PART is a tensor, or TENSOR@SELECTOR. A selector is an index as in NumPy (5, 0:8,\n"
            ":,0:768), ranges joined by + (:,0:64+128:), T for a transpose, or several of these\n"
            "with @ between them. SOURCE::PART is a part of another model. {} stands for the same\n"
            "text in NAME and all PARTs, for every tensor that the first PART matches. No bytes\n"
            "are copied until the commit.\n"
            "  --axis N        join the PARTs along this axis (default 0; -1 is the last)\n"
            "  --except GLOB   skip the matching tensors of the first PART; it can be repeated\n"
            "  -n, --dry-run   only say what would change\n" COMMIT_HELP FOLD_HELP "\nExamples:\n"
            "  stfs set mnt '{}.down_proj.weight' '{}.down_proj.weight@:,0:1024'\n"
            "  stfs set mnt '{}.qkv.weight' '{}.q.weight' '{}.k.weight' '{}.v.weight'\n",
    .min_operands = 3,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .parameters =
        {[NAME_AND_PARTS] = {"PART", PARAMETER_PART, .repeats = true}, [AXIS] = {"--axis"}},
    .prepare = prepare,
    .edit = set,
};
