/* The words of a text that may be paths of other files. Whether such a file exists decides. */
#pragma once

#include "base/buf.h"

typedef bool reference_visitor(void *context, const char *reference);

/* What a model card shows or links to, in Markdown, HTML or its YAML header, but not in prose. */
MUST_CHECK bool card_references(const char *text, reference_visitor *visit, void *context);
/* Each quoted string and each word of JSON, YAML or Python. */
MUST_CHECK bool settings_references(const char *text, reference_visitor *visit, void *context);
