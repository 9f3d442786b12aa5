/* An adapter's settings, as the source has them and as a commit would save them. */
#pragma once

#include "adapter/scale.h"
#include "plan/plan.h"

struct dialect dialect_of_plan(const struct plan *plan);

/* The config beside the source, with the plan's edit. It has no data if none is there. */
MUST_CHECK bool read_planned_adapter_config(const struct plan *plan, struct buf *text);

/*
 * For a plan that becomes one file: puts the settings of the source's own config into the metadata,
 * where diffusers and stfs find them. It leaves out what they could not read.
 */
MUST_CHECK bool embed_adapter_config(struct plan *plan);
/* Whether that goes by the config at all. */
MUST_CHECK bool embeds_adapter_config(const struct plan *plan, bool *embeds);
