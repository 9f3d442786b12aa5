/*
 * The lines that a stage's files are made of: a checksum, then words separated by single spaces.
 * A word has its spaces, control characters and % escaped as %XX, and an empty one is "%".
 */
#pragma once

#include "base/buf.h"

/* Appends a line: begin, any number of words, end. */
size_t record_begin(struct buf *buf, const char *verb);
void record_word(struct buf *buf, const char *word);
void record_number(struct buf *buf, uint64_t number);
void record_end(struct buf *buf, size_t begin);

/* A line being read, word by word. */
struct record {
    const char *verb;
    char *rest;
    bool malformed; /* a word was missing or no number */
};

/* Takes a line without its newline, and decodes it in place. False if the checksum is wrong. */
MUST_CHECK bool record_open(struct record *record, char *line, size_t length);
bool record_has_more(const struct record *record);
const char *record_next_word(struct record *record);
uint64_t record_next_number(struct record *record);
