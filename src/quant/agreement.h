/* Whether a model that a step has quantised, or made dense, is one that its loaders read rightly.
 */
#pragma once

#include "quant/survey.h"

/* Fails with EINVAL, naming it, if the config and a module disagree on whether it is quantised. */
MUST_CHECK bool agreement_check_config(const struct surveyed *surveyed);
/*
 * The same if the tensors that stfs computes for a weight have been parted, or edited one by one.
 * Bytes that the user wrote are taken as meant.
 */
MUST_CHECK bool agreement_check_coded(const struct surveyed *surveyed);
