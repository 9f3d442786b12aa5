/* What a setting says of the single layers of a stack, and so how it follows when they move. */
#pragma once

#include "base/util.h"

enum layer_form {
    FORM_HARMLESS,
    FORM_UNKNOWN, /* it may speak of layers, in a way that stfs does not know */
    /* These give each layer a value. */
    FORM_LIST,    /* an entry for each */
    FORM_CYCLE,   /* entries that start over */
    FORM_LETTERS, /* a letter for each */
    FORM_NUMBERS, /* those of the layers that are of some kind */
    FORM_MAP,     /* an object, by the layers' numbers */
    FORM_FIRST,   /* so many layers at the start are of some kind */
    FORM_LAST,    /* the same at the end */
    FORM_PERIOD,  /* one layer in so many is */
    FORM_PHASES,  /* the same, but stfs does not know which one */
    /* These do not. */
    FORM_TAPS,        /* it names layers whose output is taken */
    FORM_RUNS,        /* it repeats the list `other`, as lists with their counts */
    FORM_DEPTH_SCALE, /* the model divides it by the root of the count */
    FORM_BY_NUMBER,   /* it makes a layer's number a part of its formula */
};

struct layer_rule {
    char value; /* how the JSON starts, with '0' for any number; NUL for any value */
    const char *keys;
    enum layer_form form;
    unsigned first;      /* the number that it gives the first layer */
    const char *other;   /* the setting beside it with a period's offset, or with the runs' list */
    const char *instead; /* a list beside it that loaders prefer */
    const char *only_if; /* a switch beside it */
};

/* `key` is without the keys above it. NULL if its name does not speak of layers. */
const struct layer_rule *layer_rule_of(const char *key, char value);

/* A list that a loader makes up if the config lacks it. One layer in a period gets `rare`. */
struct implied_list {
    const char *types, *key;
    const char *period_key; /* may be NULL */
    uint64_t period, first;
    const char *rare, *usual;
};
/* The last has no types. */
extern const struct implied_list implied_lists[];

/* Whether a setting of this name may count the layers of a stack. */
bool key_counts_layers(const char *key);
/* Whether two models may differ in it, and still share layers. */
bool key_is_apart_from_layers(const char *key);

/* Their layers take their own number, or the count, into a formula. */
#define TYPES_BY_NUMBER "diffllama minimax minimax_text_01 esmc phi4flash zaya"
/* Their layers are not independent of each other. */
#define TYPES_WITH_SHARED_LAYERS "zamba zamba2 longcat_flash"
/* Their loader gives the last layer full attention, whatever the config says. */
#define TYPES_ENDING_IN_FULL "gemma4* diffusion_gemma*"
#define SHARED_KV_KEY "num_kv_shared_layers"
