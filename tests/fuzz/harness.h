/* What the libFuzzer harnesses share. Each fuzz_NAME.c is one, which scripts/fuzz runs. */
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

/* Checks that a refusal has said why, and forgets it. */
void check_refusal(void);

/* These make `name` in a folder in memory, which is this process's own and goes when it ends. */
void make_empty_folder(PATH_OUT(path), const char *name);
void put_file(PATH_OUT(path), const char *name, const void *data, size_t size);

/*
 * Writes a safetensors file from a sketch, which stays valid under far more mutations than the file
 * would. Tabs separate the words of a line. A tensor is NAME, DTYPE, a character that its bytes are
 * made from, and its axes. An entry of the metadata is `=`, KEY and VALUE. Other lines are skipped.
 */
void put_model(PATH_OUT(path), const char *name, const char *sketch, size_t size);
