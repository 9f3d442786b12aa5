#include "ops/verbs.h"

#include "ops/edit.h"

#define ADDRESS(name) &name##_command,
const struct command *const verbs[] = {VERBS(ADDRESS)};
const size_t verb_count = COUNT_OF(verbs);

enum exit_status verb_run(const struct command *verb, struct workspace *ws,
                          const struct request *request, struct buf *out)
{
    if (!verb->edit)
        return verb->answer(ws, request, out);
    return edit_run(verb, ws, request, out) ? EXIT_OK : exit_with(EXIT_EDITS_KEPT);
}
