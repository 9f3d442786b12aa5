/*
 * LoHa and LoKr, whose change is Hadamard's or Kronecker's product of two *sides*. A side is the
 * product of two factors, or in a LoKr it may be stored in full.
 */
#pragma once

#include "merge/adapter.h"
#include "tensor/product.h"

/* The transposition of a matrix of the adapter's, which lasts as long as that. */
MUST_CHECK const struct tensor *adapter_transposed(struct adapter *adapter,
                                                   const struct tensor *matrix);
/* Multiplies the core of each Tucker decomposition, also a LoRA's, into its down factor. */
MUST_CHECK bool patch_absorb_cores(struct adapter *adapter, struct patch *patch);
/* Sets the outputs, the inputs and the rank, which is 0 if both sides are full. */
MUST_CHECK bool lycoris_measure(struct patch *patch);

/* Whether a part is one of the factors, or a full side. */
bool part_is_factor(enum patch_part part);

/* The patch's rows of the change in F32, before its scale. `parts` has the bytes of the factors. */
MUST_CHECK struct expr *lycoris_change(const struct patch *patch, struct expr *const *parts);
/* Adds that to a matrix, as expr_low_rank() adds a LoRA's. */
MUST_CHECK struct expr *lycoris_add(const struct patch *patch, struct expr *const *parts,
                                    struct product product, struct expr *matrix,
                                    struct expr *gains);
/* A bound on the change, from the largest magnitude in each part. */
double lycoris_bound(const struct patch *patch, const float *largest);
