/* What llama.cpp's code makes of a layer's number and of the count of layers, which no key says. */
#pragma once

#include "model/metadata.h"

struct gguf_numbering {
    bool is_known;   /* if not, the architecture may make anything of them */
    uint64_t period; /* one layer in so many has another kind of attention; 0 if none has */
    bool is_first;   /* that is the first of each period, and not the last */
    /* It takes a model with so many layers for one that is built in another way. */
    bool has_telling_depth;
};

struct gguf_numbering gguf_numbering_of(const struct metadata *metadata);
/* Whether a layer keeps its kind under the other number. */
bool gguf_numbers_are_alike(struct gguf_numbering numbering, uint64_t one, uint64_t other);

/* Whether the keys alone tell it how to route among any number of experts. */
bool gguf_takes_any_experts(const struct metadata *metadata);
