/* An option is honoured or refused, never ignored. */
#pragma once

#include "cli/cli.h"

/*
 * Runs before every command, and changes nothing on disk or in a mount. It reports a refusal, and
 * returns EXIT_OK if there is none. An OUTPUT operand is in `model.output` afterwards.
 */
enum exit_status judge_options(struct invocation *invocation);
