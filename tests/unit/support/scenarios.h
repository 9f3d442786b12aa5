/* The edits and commits that the fault and power-loss tests sweep. */
#pragma once

#include "support/actions.h"
#include "support/models.h"
#include "support/seam.h"

struct scenario {
    const char *name;
    enum model_form form;
    enum filesystem filesystem;
    struct model_options options;
    const struct action *earlier; /* edits that the same mount has committed before */
    const struct action *steps;
    const char *save_as; /* the commit's own output */
    const char *leaves;  /* the folder in the end, as a snapshot lists it, without *.unsaved */
    size_t prepared;     /* so many actions only set the scene, and no accident comes among them */
    uint64_t forgets;    /* how many steps the history has given up in the end */

    bool live;           /* the mount stays up after the commit */
    bool judges_history; /* each step must still undo and redo, and each action is failed too */
    bool from_format_1;  /* the prepared actions are found in a stage that stfs 0.1.0 left */
    bool lifts_bound;    /* recovery has the default bound, so it forgets nothing itself */
    bool squashes;       /* the last action squashes the layers of a.bin */
};

extern const struct scenario scenarios[];
extern const int scenario_count;

const struct scenario *scenario_named(const char *name);
/* Many recover alike, so only a thorough run interrupts the recovery of each. */
bool sweeps_recovery(const struct scenario *scenario);
/* Likewise, one commit of those that judge the history stands for all of them. */
bool sweeps_commit(const struct scenario *scenario);
