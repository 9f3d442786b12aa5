#include "calc/variable.h"

#include "expr/part.h"
#include "tensor/blocks.h"
#include "tensor/operation.h"
#include "view/npy_header.h"
#include "workspace/intake.h"

static bool check_values(const struct spec *spec)
{
    if (!dtype_is_operand(spec->dtype))
        return FAIL(EINVAL, "formulas do not take %.40s", spec->dtype->name);
    return spec_count(spec) || FAIL(EINVAL, "it is %s, which has no values", spec_label(spec).text);
}

static bool survey_part(struct variable *variable, const struct plan *own,
                        const struct named_spec *roles, struct arena *arena)
{
    const struct planned *tensor = variable->tensor;
    if (variable->other ? !other_model_check_dense(variable->other, tensor)
                        : !plan_check_sound(own, tensor))
        return false;
    if (!variable->other && roles && roles[tensor - own->tensors.items].role == QUANTISED_WEIGHT)
        return FAIL(EINVAL, "\"%.200s\" is quantised; run `stfs dequantize` first", tensor->name);
    if (!blocks_check_absent(tensor->spec->dtype, tensor->name) || !check_values(tensor->spec))
        return false;
    if (!slice_make(&variable->slice, tensor->spec, variable->selector, arena))
        return FAIL_IN("\"%.200s\" is %s", tensor->name, spec_label(tensor->spec).text);
    if (variable->other)
        other_model_want(variable->other, tensor);
    return check_values(&variable->slice.part);
}

static bool read_file(void *file, void *data, size_t size, uint64_t offset)
{
    return file_read(*(struct file *)file, data, size, offset);
}

static bool open_npy(struct file *file, const char *path, struct byte_reader *reader)
{
    struct stat status;
    if (!file_open_regular(file, path, &status))
        return FAIL_AS(ERROR_SOURCE);
    *reader = (struct byte_reader){read_file, file, (uint64_t)status.st_size};
    return true;
}

static bool survey_npy(struct variable *variable, struct arena *arena)
{
    AUTO_CLOSE struct file file = NO_FILE;
    struct byte_reader reader;
    struct npy_header header;
    uint64_t size;
    if (!open_npy(&file, variable->path, &reader))
        return false;
    if (!npy_header_read(&reader, &header))
        return FAIL_AS(ERROR_SOURCE);
    const struct spec *spec =
        spec_copy(&(struct spec){header.dtype, header.shape, header.rank}, arena);
    if (!spec || !spec_size(spec, &size))
        return false;
    variable->slice = (struct slice){spec, .part = *spec};
    return check_values(spec);
}

bool variable_survey(struct variable *variable, const struct plan *own,
                     const struct named_spec *roles, struct arena *arena)
{
    bool ok = variable->kind == VARIABLE_PART  ? survey_part(variable, own, roles, arena)
              : variable->kind == VARIABLE_NPY ? survey_npy(variable, arena)
                                               : true;
    return ok || FAIL_IN("--let %s", variable->name) || FAIL_AS(ERROR_REQUEST);
}

static bool load_npy(struct variable *variable, struct workspace *ws)
{
    AUTO_CLOSE struct file file = NO_FILE;
    AUTO_INTAKE struct intake intake = {0};
    AUTO_IMPORT struct import import = {.output = intake_writer(&intake)};
    if (!open_npy(&file, variable->path, &import.input) || !intake_begin(&intake, ws))
        return false;
    if (!npy_view.import(&import)) {
        if (last_error()->code == EINVAL || last_error()->code == IMPORT_INCOMPLETE)
            error_blame(ERROR_SOURCE);
        return FAIL_IN("%s", variable->path);
    }
    if (!spec_equal(&import.spec, &variable->slice.part))
        return FAIL(EAGAIN, "%s changed while it was read; try again", variable->path);
    variable->bytes = expr_ref(intake.bytes);
    return intake_finish(&intake, false);
}

bool variable_load(struct variable *variable, struct workspace *ws, const struct plan *own)
{
    if (variable->kind != VARIABLE_PART)
        return variable->kind != VARIABLE_NPY || load_npy(variable, ws);
    AUTO_EXPR struct expr *whole = variable->other
                                       ? other_model_bytes(variable->other, variable->tensor)
                                       : planned_expr(own, variable->tensor);
    variable->bytes = whole ? expr_of_parts(&(struct part){whole, variable->slice}, 1, 0) : NULL;
    return variable->bytes;
}

/* Either model may store a tied tensor under the other of its names. */
static struct planned *find_namesake(struct other_model *other, const struct plan *own,
                                     const char *name)
{
    const struct model *model = &other->plan.source->model;
    const struct tensor *found = model_find_tied(model, name);
    for (size_t i = 0; !found && i < own->ties.pairs.count; i++)
        if (str_eq(own->ties.pairs.items[i].value, name))
            found = model_find(model, own->ties.pairs.items[i].key);
    return found ? &other->plan.tensors.items[model_position(model, found)] : NULL;
}

bool variable_narrow(struct variable *variable, const struct subject *subject,
                     const struct plan *own, struct arena *arena)
{
    struct other_model *other = variable->other;
    variable->kind = VARIABLE_PART;
    variable->selector = subject->selector;
    variable->tensor = other ? find_namesake(other, own, subject->tensor->name) : subject->tensor;
    const char *path = other ? other->path : "TARGET";
    if (!variable->tensor)
        return FAIL(EINVAL,
                    "%s has no such tensor; leave it out with --except, or if that model is "
                    "quantised, add -o dequantize",
                    path);
    if (!survey_part(variable, own, NULL, arena))
        return false;
    /* Broadcasting would hide that the two models do not match. */
    return spec_same_shape(&variable->slice.part, &subject->slice.part) ||
           FAIL(EINVAL, "it is %s in %s, but %s in TARGET; leave it out with --except",
                spec_label(&variable->slice.part).text, path,
                spec_label(&subject->slice.part).text);
}
