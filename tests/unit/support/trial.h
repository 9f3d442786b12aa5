/* A scenario run once without faults: what happened on disk, and what each step should leave. */
#pragma once

#include "support/crash.h"
#include "support/oracle.h"
#include "support/scenarios.h"

struct trial {
    const struct scenario *scenario;
    struct tape tape;
    struct snapshot originals; /* the folder before the first step */
    struct prediction wanted;
    size_t reached[ACTIONS_MAX + 1];     /* how long the tape was after so many actions */
    uint64_t forgotten[ACTIONS_MAX + 1]; /* how many steps the history had given up by then */
};

/* Where on the tape the accidents begin. */
static inline size_t first_accident(const struct trial *trial)
{
    return trial->reached[trial->scenario->prepared];
}

void trial_run(struct trial *trial, const struct scenario *scenario);
void trial_free(struct trial *trial);

/* Starts afresh and makes the scenario's edits. */
struct workspace *stage_scenario(const struct scenario *scenario);
/* The same, but only the first `count` of them. */
struct workspace *stage_part(const struct scenario *scenario, size_t count);
bool commit_scenario(const struct scenario *scenario, struct workspace *ws, bool last);

/* Which of a trial's states an accident may leave. */
struct allowance {
    size_t earliest, latest;
    bool saved;        /* the model must be the new one */
    bool torn_files;   /* unsynced blocks may be lost, if their file is flagged */
    bool false_alarms; /* an intact file may be flagged */
    bool gives_way;    /* the disk was full, so any steps may have been forgotten */
};

struct allowance allowance_after(const struct trial *trial, struct crash crash);
