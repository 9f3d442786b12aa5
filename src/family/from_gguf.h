/* The way back: the transform from llama.cpp's form of a model to transformers'. */
#pragma once

#include "model/model.h"

/* All zeros is an empty one. */
struct dense_model {
    struct model model;
    struct dense_file {
        const char *path; /* NULL past the last */
        struct buf text;
    } files[6];
    string_list notices;
};

/*
 * Without a `dtype`, it takes the narrowest that keeps the matrices' values. Fails with EINVAL on
 * an architecture, a key or a tensor that is not known. Free `dense` either way.
 */
MUST_CHECK bool model_from_gguf(struct dense_model *dense, const struct model *gguf,
                                const struct dtype *dtype);
void dense_model_free(struct dense_model *dense);
