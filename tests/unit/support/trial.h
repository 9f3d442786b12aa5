/* A scenario run once without faults: what happened on disk, and what each step should leave. */
#pragma once

#include "support/crash.h"
#include "support/scenarios.h"

enum { STEPS_MAX = 32 };

struct trial {
    const struct scenario *scenario;
    struct tape tape;
    struct snapshot originals; /* the folder before the first step */
    size_t step_count;
    struct snapshot states[STEPS_MAX + 1]; /* the mount after so many steps */
    size_t reached[STEPS_MAX + 1];         /* how long the tape was by then */
};

void trial_run(struct trial *trial, const struct scenario *scenario);
void trial_free(struct trial *trial);

/* Starts afresh and makes the scenario's edits. */
struct workspace *stage_scenario(const struct scenario *scenario);
bool commit_scenario(const struct scenario *scenario, struct workspace *ws, bool last);

/* Which of a trial's states an accident may leave. */
struct allowance {
    size_t earliest, latest;
    bool saved;        /* the model must be the new one */
    bool torn_files;   /* unsynced blocks may be lost, if their file is flagged */
    bool false_alarms; /* an intact file may be flagged */
};

struct allowance allowance_after(const struct trial *trial, struct crash crash);
