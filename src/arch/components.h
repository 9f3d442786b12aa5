/* The components of a diffusers pipeline, and what other tools call them. */
#pragma once

#include "base/path.h"

/* The folders that an adapter may name. The last is NULL. */
extern const char *const pipeline_components[];

bool is_text_encoder(const char *prefix);
/* A tokenizer's file for the model under `prefix`: that of text_encoder_2/ is in tokenizer_2/. */
MUST_CHECK bool tokenizer_path(PATH_OUT(path), const char *prefix, const char *name);
/* Which text encoder a name or a component says that it is, from 1 on, or 0. */
unsigned text_encoder_number(const char *name);

/* The component that a module of kohya's names, or NULL. Moves `*module` past that prefix. */
const char *take_kohya_component(const char **module);
