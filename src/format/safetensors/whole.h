/* Whether bytes that lie in no file yet are all of a safetensors file. */
#pragma once

#include "tensor/stream.h"

/* Fails with EINVAL if they are cut short, or of another kind. It judges no tensor by itself. */
MUST_CHECK bool safetensors_check_whole(const struct byte_reader *file);
