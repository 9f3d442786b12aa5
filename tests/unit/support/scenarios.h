/* The commits that the fault and power-loss tests sweep. */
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
    bool live;           /* the mount stays up after the commit */
    const char *save_as; /* the commit's own output */
    const char *leaves;  /* the folder in the end, as a snapshot lists it, without *.unsaved */
};

extern const struct scenario scenarios[];
extern const int scenario_count;

const struct scenario *scenario_named(const char *name);
/* Many recover alike, so only a thorough run interrupts the recovery of each. */
bool sweeps_recovery(const struct scenario *scenario);
