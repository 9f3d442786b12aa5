/* A reader for each format of the journal that has been released. Private to resume.c. */
#pragma once

#include "journal/resume.h"

enum record_outcome { RECORD_APPLIED, RECORD_FAILED, RECORD_UNKNOWN };

struct format_reader {
    void *(*begin)(const struct resuming *resuming);
    /* Gets every record but "model" and "source". */
    enum record_outcome (*apply)(void *reader, struct record *record, bool same_boot);
    /* Optional. Follows the last record. */
    bool (*finish)(void *reader);
    void (*end)(void *reader);
    /* Whether a record may give a file a scratch file's name. It keeps the layout up to date. */
    bool (*may_name_scratch)(struct record *record, struct journal_head *head);
};

extern const struct format_reader format_2_reader;
