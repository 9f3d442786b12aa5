/*
 * The rules of the review. Each holds the plan against its source, and adds to the plan:
 *
 *   a problem   for a model that cannot be saved;
 *   a warning   for harm that the edits did, which holds the commit until it is mended or accepted;
 *   a notice    for what does no harm.
 *
 * A rule returns false only if it could not look. A new one is a function here and a row in
 * review.c. It has the gate of the workspace, if there is one.
 */
#pragma once

#include "review/review.h"

typedef bool review_rule(struct review *review);

/* state.c */
MUST_CHECK review_rule review_writers, review_source, review_emptiness;
/* files.c */
MUST_CHECK review_rule review_files, review_homeless_files, review_origin;
/* old_folder.c, recast.c */
MUST_CHECK review_rule review_old_folder, review_cast;
/* components.c */
MUST_CHECK review_rule review_added_components;
/* file_links.c, weight_links.c */
MUST_CHECK review_rule review_file_links, review_weight_links;
/* config/ */
MUST_CHECK review_rule review_config;
/* carrying.c, copies.c, other_models.c */
MUST_CHECK review_rule review_carrying, review_copies, review_other_models;
/* gguf.c */
MUST_CHECK review_rule review_ggml_limits, review_ollama_blob;
/* stages.c */
MUST_CHECK review_rule review_stranded_edits, review_omitted_edits;
/* notes.c, unchecked.c */
MUST_CHECK review_rule review_notes, review_unchecked;
/* adapter.c */
MUST_CHECK review_rule review_adapter, review_merged_adapter;
/* scales.c, named_weights.c */
MUST_CHECK review_rule review_scales, review_named_weights;
/* source_values.c. The second reads whole files, so only a commit applies it, and fails by it. */
MUST_CHECK review_rule review_dequantised, review_checksums;

/* Finds the components that the plan drops, and blames one that is only half removed. */
MUST_CHECK bool review_components(struct plan *plan, bool force);
/* As review_named_weights(), for a review of the companions alone and another one's layout. */
MUST_CHECK bool review_named_weights_in(struct review *review, const struct layout *layout);
