#include "review/rules.h"
#include "workspace/config_follow.h"

bool review_config_dtype(struct review *review)
{
    return config_review_dtype(&review->plan, &review->companions);
}
