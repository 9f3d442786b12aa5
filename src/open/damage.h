/* Whether a model's damage allows what it is being opened for, and what the user hears of it. */
#pragma once

#include "open/setup.h"

/* Gives notices of the first few faults, and of what a checkpoint leaves out. */
void report_faults(const struct source *source);

struct damage_case {
    bool repairs;       /* by -o repair, given now or when the edits were staged */
    bool is_copied;     /* it is to be written elsewhere */
    bool is_only_shown; /* the user has asked for a read-only mount */
    bool has_edits;
    bool is_quiet; /* the user has heard of it when the edits were staged */
};

/* Reports the faults and the lost tensors, and fails if they rule the case out. */
MUST_CHECK bool damage_judge(const struct source *source, const struct model_options *options,
                             struct damage_case use);
/* Fails if it needs a repair before it can be saved. Unless it is copied, it can be read. */
MUST_CHECK bool damage_check_writable(const struct source *source,
                                      const struct model_options *options, struct damage_case use);
