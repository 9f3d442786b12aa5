#include "vfs/view_part.h"

#include "expr/scatter.h"
#include "tensor/measure.h"
#include "vfs/view_blocks.h"

bool capture_select(struct capture *capture, const struct view_format *format, const char *selector,
                    struct slice *slice)
{
    const struct spec *whole = capture->found.spec;
    if (view_decodes(format, whole)) {
        struct spec decoded = {&dtypes[DTYPE_F32], whole->shape, whole->rank};
        if (!measure_check_dtype(whole->dtype))
            return FAIL_IN("%s", capture->found.name);
        if (!(whole = arena_copy(&capture->arena, &decoded, sizeof decoded)))
            return false;
    }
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
           capture_select(&capture, place.format, selector, &slice);
}

bool import_part(struct workspace *ws, const struct view_format *format, struct import *import,
                 const struct part *part, struct intake *result)
{
    AUTO_INTAKE struct intake values = {0};
    import->spec = part->slice.part;
    import->is_part = true;
    import->output = intake_writer(&values);
    if (!intake_begin(&values, ws) || !format->import(import))
        return false;
    if (!spec_same_shape(&import->spec, &part->slice.part))
        return FAIL(EINVAL, "the file holds %s, but the part is %s", spec_label(&import->spec).text,
                    spec_label(&part->slice.part).text);
    if (!intake_begin_over(result, ws, part->tensor))
        return false;
    struct byte_reader tensor = expr_reader(result->bytes);
    struct byte_writer output = intake_writer(result);
    return part_scatter(&part->slice, values.bytes, &tensor, &output);
}
