#pragma once

#include "report/report.h"

/* A tensor as the report shows it. A quantised weight is one, together with its scales. */
struct shown_tensor {
    const char *name;
    const struct spec *spec;
    uint64_t size;      /* as stored */
    const char *scheme; /* NULL unless it is such a weight */
};

/* A model that is no pipeline, or a component of one. */
struct shown_part {
    const char *prefix;
    struct model model; /* by itself; it is left empty unless it may be quantised */
    struct model dense;
    bool is_quantised;
};

/* One model of a report. */
struct subject {
    struct report_input input;
    VEC(struct shown_tensor) tensors;
    VEC(struct shown_part) parts;
    const char *refusal;  /* why quantised weights cannot be decoded, or NULL */
    struct model decoded; /* has each of `tensors` under its name, or else among the lost */
    struct arena arena;
};

/* subject.c. The first fills in `tensors`, and the second `decoded`. Both may set `refusal`. */
MUST_CHECK bool subject_list(struct subject *subject);
MUST_CHECK bool subject_decode(struct subject *subject);
void subject_free(struct subject *subject);

/* Each of these appends an object that page/data.js reads. */
MUST_CHECK bool outline_write(const struct subject *subject, struct buf *out);
MUST_CHECK bool measures_write(const struct subject *subject, struct buf *out);
uint64_t measures_size_limit(const struct subject *subject);

/* Made by scripts/lib/embed-page.sh. */
extern const unsigned char report_page[];
extern const size_t report_page_size;
