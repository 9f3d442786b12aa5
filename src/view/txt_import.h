/* Text, as people and programs write it, into an existing tensor. */
#pragma once

#include "view/view.h"

enum import_result txt_import(const struct byte_reader *input, const struct spec *existing,
                              const struct byte_writer *output, struct spec *spec,
                              struct buf *warning, struct arena *arena);
