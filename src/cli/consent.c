#include "cli/consent.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/terminal.h"
#include "control/client.h"

/* Whatever keeps the daemon from answering, the unmount itself will report it. */
static bool lists_resumed_edits(const struct mount_entry *mount, const struct request *request)
{
    CLEANUP(wire_close) struct wire wire = {0};
    struct request question = {VERB_RESUMED, .json = request->json, .fold = request->fold,
                               .accepted = request->accepted};
    return client_connect(&wire, mount) && client_query(&wire, &question, NULL) == EXIT_FINDINGS;
}

static bool answers_yes(void)
{
    char line[64], word[sizeof line];
    if (!fgets(line, sizeof line, stdin) || sscanf(line, "%63s", word) != 1)
        return false;
    return strcasecmp(word, "y") == 0 || strcasecmp(word, "yes") == 0;
}

bool consent_to_resumed_edits(const struct mount_entry *mount, struct request *request)
{
    if (request->output || !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO) ||
        !lists_resumed_edits(mount, request))
        return true;
    fflush(stdout);
    terminal_print(stderr, "stfs: these edits were staged before this mount, which has added none. "
                           "Save them over the model? [y/N] ");
    request->has_seen_edits = true;
    return answers_yes() ||
           FAIL(ECANCELED,
                "nothing was saved, and the mount stays up; `stfs umount --keep` leaves the edits "
                "staged, and `--discard` drops them");
}
