#include "base/terminal.h"
#include "cli/cli.h"
#include "ops/commit.h"

enum exit_status exit_saved(const struct invocation *invocation, const char *path)
{
    char absolute[PATH_MAX];
    AUTO_BUF struct buf out = {0};
    if (invocation->request.json)
        buf_saved_json(&out, path_real(absolute, path) ? absolute : path, NULL);
    return exit_printing(&out, EXIT_OK);
}

enum exit_status exit_printing(struct buf *out, enum exit_status status)
{
    if (!buf_ok(out))
        return exit_with(EXIT_BAD_SOURCE);
    /* main() looks for errors once, when it closes the stream. */
    terminal_print(stdout, out->data);
    return status;
}
