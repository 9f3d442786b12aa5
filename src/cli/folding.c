#include "cli/folding.h"

#include <unistd.h>

#include "cli/suggest.h"
#include "control/client.h"

bool folding_decide(struct invocation *invocation)
{
    const char *flags = invocation->command->flags;
    if (invocation->fold && invocation->no_fold)
        return FAIL(EINVAL, "give either --fold or --no-fold, not both");
    if (invocation->fold && invocation->json)
        return FAIL(EINVAL, "JSON is never folded, so --fold cannot go with --json");
    bool may_fold = flags && has_word(flags, "--fold") && !invocation->json && !invocation->no_fold;
    invocation->request.fold = may_fold && (invocation->fold || isatty(STDOUT_FILENO));
    return true;
}

void folding_suit_mount(struct invocation *invocation, const struct mount_entry *mount)
{
    if (invocation->request.fold && !invocation->fold)
        invocation->request.fold = client_finds_named_protocol(mount);
}
