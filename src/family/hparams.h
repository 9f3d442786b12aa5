/* The numbers that make a family's tables one model. */
#pragma once

#include "family/family.h"

struct rope {
    enum rope_kind kind;
    double theta, local_theta;
    uint64_t size; /* how many values of a head it rotates */
    double factor, original_context;
    double attention;  /* what llama.cpp must multiply by, besides what it does for YaRN */
    double fast, slow; /* YaRN's betas, or Llama 3's high and low frequency factors */
    bool is_untruncated;
    uint32_t sections[4];
    float *divisors[2]; /* of each frequency: for all lengths, or for long and for short texts */
};

enum pooling { POOLING_NONE, POOLING_MEAN, POOLING_FIRST, POOLING_LAST, POOLINGS };

/* All zeros is an empty one. */
struct hparams {
    const struct model_family *family;
    double values[HP_STORED];
    bool is_local[FAMILY_LAYERS_MAX];
    struct rope rope;
    enum pooling pooling;
    struct arena arena;
};

void hparams_free(struct hparams *hp);
#define AUTO_HPARAMS CLEANUP(hparams_free)

/* For a count or a switch. */
uint64_t hparam_in_layer(const struct hparams *hp, enum hparam id, size_t layer);
static inline uint64_t hparam(const struct hparams *hp, enum hparam id)
{
    return hparam_in_layer(hp, id, 0);
}

/* Fails with EINVAL, naming `what`, unless it is a value that the hparam can have. */
MUST_CHECK bool hparam_set(struct hparams *hp, enum hparam id, double value, const char *what);
/* Fills in the sizes that may be left out, and checks those that all else relies on. */
MUST_CHECK bool hparams_complete(struct hparams *hp);

/* Makes every layer local but the last of each period. */
void hparams_set_period(struct hparams *hp, uint64_t period);
/* The period that gives its layers, or 0. */
uint64_t hparams_period(const struct hparams *hp);
/* What llama.cpp divides the queries by the root of. */
uint64_t hparams_query_scalar(const struct hparams *hp);

/* Goes through the rules of several tables. */
#define RULE_EACH(rule, tables)                                                      \
    for (size_t table_ = 0; table_ < COUNT_OF(tables) && (tables)[table_]; table_++) \
        for (__typeof__(**(tables)) *(rule) = (tables)[table_]; RULE_IS_SET(rule); (rule)++)
#define RULE_IS_SET(rule) \
    _Generic((rule), const struct setting_rule *: setting_rule_is_set, \
             default: tensor_rule_is_set)(rule)

static inline bool setting_rule_is_set(const struct setting_rule *rule)
{
    return rule->id;
}

static inline bool tensor_rule_is_set(const struct tensor_rule *rule)
{
    return rule->name;
}
