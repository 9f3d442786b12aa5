/*
 * The components of a pipeline. Each is a source of its own, and joins the whole under its prefix,
 * as model/model.h says. Any other source is its own only component, with an empty prefix.
 */
#pragma once

#include "format/source.h"

static inline bool source_is_pipeline(const struct source *source)
{
    return source && source->components.count;
}

static inline size_t component_count(const struct source *source)
{
    return source_is_pipeline(source) ? source->components.count : 1;
}

struct component component_at(const struct source *source, size_t position);

/* The position of the component that a name or a path belongs to, or NOT_FOUND. */
uint32_t component_of(const struct source *source, const char *name);
/* The position of the component whose folder has this name, or NOT_FOUND. */
uint32_t component_named(const struct source *source, const char *folder, size_t length);

/* The length of the prefix that a name or a path starts with. `source` may be NULL. */
size_t component_prefix_length(const struct source *source, const char *name);
/* Fails with EINVAL, naming the components, if the name or path belongs to none. */
MUST_CHECK bool component_check_member(const struct source *source, const char *name);

/* Sets a component's own entry in metadata of the whole source. */
MUST_CHECK bool component_set_entry(struct metadata *whole, const char *prefix, struct pair entry,
                                    struct arena *arena);
/* Sets those entries of `whole` that have the prefix, without it. */
MUST_CHECK bool component_take_entries(struct metadata *own, const struct metadata *whole,
                                       const char *prefix);
