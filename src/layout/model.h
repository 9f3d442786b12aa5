#pragma once

#include "layout/layout.h"

/*
 * The model that a reader of the layout's files would find, without writing or parsing them. It
 * points into the layout and its plan. `model` starts empty; free it either way.
 */
MUST_CHECK bool layout_model(struct model *model, struct layout *layout);
