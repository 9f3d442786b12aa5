/* What the libFuzzer harnesses share. scripts/fuzz builds each fuzz_NAME.c and runs it. */
#pragma once

#include <stdio.h>

#include "format/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken promise is a crash, so that the fuzzer keeps the input. */
#define REQUIRE(condition)                                                              \
    ((condition) ? (void)0                                                              \
                 : (fprintf(stderr, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition, \
                            last_error()->message),                                     \
                    abort()))

/* Opens the bytes as a model file, and checks what every source promises. NULL if refused. */
struct source *open_bytes(const void *data, size_t size);

/* Checks that the start of each tensor is the same, read at once or in two pieces. */
void check_reads_agree(const struct source *source);
