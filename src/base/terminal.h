/*
 * Printing for a terminal's width, with a little colour. It is the last step, in the command's own
 * process, so it serves what a daemon answers too. A pipe gets every text as it is.
 */
#pragma once

#include <stdio.h>

#include "base/buf.h"

/* 0 for a pipe, and for a terminal that does not tell its size. */
size_t terminal_width(FILE *stream);

size_t count_characters(const char *text, size_t length);

/*
 * Prints lines of text. A long one is broken between words, but never inside quotes, and goes on
 * below its own column. Headings in capitals and the labels of findings get a colour.
 */
void terminal_print(FILE *stream, const char *text);
/* For this process, standard output is data, such as JSON, which a terminal too gets as it is. */
void terminal_pass_output(void);
