/*
 * `stfs --complete WORD...` is what the shells' completions call. The words are those after `stfs`,
 * without their quoting, and the last is the one at the cursor.
 *
 * It prints a line for each text that can take that word's place, with a tab and a description if
 * there is one. The last line is "words", or "files", a tab, and what precedes a path in the word.
 */
#pragma once

#include "ops/exit.h"

#define COMPLETE_FLAG "--complete"

/* `words` ends with NULL. */
enum exit_status complete(char **words);
