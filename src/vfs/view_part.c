#include "vfs/view_part.h"

#include "expr/scatter.h"

bool capture_select(struct capture *capture, const char *selector, struct slice *slice)
{
    const struct spec *whole = capture->found.spec;
    if (!slice_make(slice, whole, selector, &capture->arena))
        return FAIL_IN("%s@%.200s, of %s", capture->found.name, selector, spec_label(whole).text);
    return !selector || part_check(slice) || FAIL_IN("%s@%.200s", capture->found.name, selector);
}

bool place_check_part(const struct draft *draft, struct view_place place)
{
    AUTO_CAPTURE struct capture capture = {0};
    struct slice slice;
    char selector[PATH_MAX];
    struct node *named = place_part(draft, place, selector);
    if (!named)
        return true;
    const struct node *data = tensor_behind(draft, named);
    if (!data)
        return FAIL(EINVAL, "%s is a tie that leads to no tensor", named->name);
    return capture_take(&capture, draft, data) && capture_read(&capture) &&
           capture_select(&capture, selector, &slice);
}

static enum import_result read_values(const struct part_import *import, struct intake *values)
{
    AUTO_ARENA struct arena arena = {0};
    const struct view_format *format = import->format;
    const struct spec *wanted = &import->part.slice.part;
    struct byte_writer writer = intake_writer(values);
    struct spec spec = {0};
    enum import_result result = (format->import_part ? format->import_part : format->import)(
        import->input, wanted, &writer, &spec, import->doubts, &arena);
    if (result != IMPORT_DONE || spec_same_shape(&spec, wanted))
        return result;
    error_set(EINVAL, "the file holds %s, but the part is %s", spec_label(&spec).text,
              spec_label(wanted).text);
    return IMPORT_FAILED;
}

enum import_result import_part(struct workspace *ws, const struct part_import *import,
                               struct intake *result)
{
    AUTO_INTAKE struct intake values = {0};
    if (!intake_begin(&values, ws))
        return IMPORT_FAILED;
    enum import_result outcome = read_values(import, &values);
    if (outcome != IMPORT_DONE)
        return outcome;
    if (!intake_begin_over(result, ws, import->part.tensor))
        return IMPORT_FAILED;
    struct byte_reader tensor = expr_reader(result->bytes);
    struct byte_writer output = intake_writer(result);
    bool written = part_scatter(&import->part.slice, values.bytes, &tensor, &output);
    return written ? IMPORT_DONE : IMPORT_FAILED;
}
