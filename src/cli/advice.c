#include "cli/advice.h"

#include <stdio.h>
#include <unistd.h>

#include "base/report.h"
#include "base/shell.h"
#include "base/terminal.h"
#include "base/text.h"

void advise_commit(const struct invocation *invocation)
{
    const char *source = invocation->operands.items[0];
    AUTO_BUF struct buf options = {0};
    AUTO_BUF struct buf command = {0};
    VEC_EACH (given, &invocation->options)
        buf_option(&options, given->spelling, NULL);
    buf_printf(&command, "stfs commit %s", *source == '-' ? "./" : "");
    buf_shell_word(&command, source);
    buf_shell_options(&command, &options);
    notice("nothing is saved yet; `%s` saves what is staged",
           command.failed ? "stfs commit" : command.data);
}

/* A command is `before`, the mountpoint, and `after`. */
struct first_step {
    const char *before, *after, *purpose;
    bool needs_writing;
};

static void buf_first_step(struct buf *out, const char *point, const struct first_step *step)
{
    enum { WIDTH_WITHOUT_POINT = 20 };
    buf_printf(out, "  %s", step->before);
    buf_printable(out, point);
    buf_printf(out, "%-*s%s\n", WIDTH_WITHOUT_POINT - (int)strlen(step->before), step->after,
               step->purpose);
}

static const char *purpose_of_unmounting(const struct invocation *invocation, bool read_only)
{
    if (read_only)
        return "unmount";
    if (invocation->model.output)
        return "write the output, and unmount";
    return "save your edits over the model, and unmount";
}

void advise_first_steps(const struct invocation *invocation, bool read_only)
{
    if (invocation->is_helper || !isatty(STDOUT_FILENO))
        return;
    const struct first_step steps[] = {
        {"stfs ls ", "", "list the tensors"},
        {"ls ", "/.as", "find them as .npy, text, statistics and pictures"},
        {"ls ", "/.as/model", "find the whole model, ready for a loader"},
        {"stfs status ", "", "list your edits", true},
        {"stfs undo ", "", "take back the last one", true},
        {"stfs umount ", "", purpose_of_unmounting(invocation, read_only)},
    };
    const char *given = invocation->operands.items[1];
    AUTO_BUF struct buf point = {0};
    AUTO_BUF struct buf out = {0};
    buf_str(&point, *given == '-' ? "./" : "");
    buf_shell_word(&point, given);
    if (point.failed)
        return;
    buf_printf(&out, "Mounted%s. Things to try:\n", read_only ? " read-only" : "");
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (!read_only || !steps[i].needs_writing)
            buf_first_step(&out, point.data, &steps[i]);
    if (out.failed)
        return;
    /* The mount works whether or not this is shown. */
    terminal_print(stdout, out.data);
    fflush(stdout);
    clearerr(stdout);
}
