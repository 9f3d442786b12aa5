/* What --help prints, and the parts of it that describe a completion. */
#pragma once

#include <stdio.h>

#include "ops/command.h"

void print_overview(FILE *stream);
void print_help(const struct command *command);
/* After a mistake on the command line. */
void print_usage(const struct command *command);

/* In a few words. */
const char *command_purpose(const struct command *command);
/* Appends the first clause of what its help says of a flag, or of "-o NAME", if anything. */
void buf_flag_purpose(struct buf *out, const struct command *command, const char *flag);
