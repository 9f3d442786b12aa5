/* The type of a whole GGUF file, and the dtype that llama-quantize gives each tensor for it. */
#pragma once

#include "model/model.h"

struct gguf_type {
    const char *name;
    enum dtype_id dtype; /* of most matrices */
    uint32_t number;     /* general.file_type */
    bool is_mixed;       /* the matrices that matter most get more bits */
};

enum { GGUF_TYPES = 8 };
extern const struct gguf_type gguf_types[GGUF_TYPES];

/* As people type it, such as "q4_k_m" or "bfloat16". Fails with EINVAL, naming the choices. */
MUST_CHECK const struct gguf_type *gguf_type_find(const char *typed);
/* The floating-point type that keeps the values of all the model's matrices. */
const struct gguf_type *gguf_type_of(const struct model *gguf);

/* False for the tensors that stay as they are in every type, such as norms. */
bool mix_may_change(const char *name, const struct spec *spec);

/* The transform. `mixed` starts empty; free it either way. It borrows the other's keys. */
MUST_CHECK bool gguf_mix(struct model *mixed, const struct model *gguf,
                         const struct gguf_type *type);
