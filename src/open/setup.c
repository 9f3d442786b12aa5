#include "open/setup.h"

#include "base/switched_file.h"

bool setup_target(struct setup setup, PATH_OUT(target))
{
    if (setup.output)
        return path_copy(target, setup.output);
    return path_home(target, setup.model) || path_copy(target, setup.model);
}

bool setup_companions(struct setup setup, const struct source *source,
                      struct companions *companions)
{
    bool moved = setup.output_state == OUTPUT_IS_FOLDER;
    bool ok =
        companions_init(companions, moved ? source->path : setup.model,
                        moved || setup.folder_was_named || setup_is_whole_view(setup), source);
    companions->is_dequantised = !moved && setup.options->source.dequantize;
    return ok;
}
