#include "arch/tasks.h"

#include "arch/patterns.h"

static const struct task tasks[] = {
    {"SEQ_CLS", "ForSequenceClassification", .has_labels = true, .pools = true},
    {"TOKEN_CLS", "ForTokenClassification", .has_labels = true},
    {"QUESTION_ANS", "ForQuestionAnswering"},
    {NULL, "ForMultipleChoice", .pools = true},
    {NULL, "ForImageClassification", .has_labels = true},
    {NULL, "ForAudioClassification", .has_labels = true},
    {NULL, "ForVideoClassification", .has_labels = true},
};

static const struct {
    const char *types, *weight;
} poolers[] = {
    {"bert deberta deberta-v2 ernie megatron-bert", "pooler.dense.weight"},
    {"albert", "pooler.weight"},
    {"distilbert", "pre_classifier.weight"},
    {"modernbert", "head.dense.weight"},
};

const struct task *task_of(const char *type, const char *class_name)
{
    for (const struct task *task = tasks; task < tasks + COUNT_OF(tasks); task++)
        if ((type && task->type && str_eq(type, task->type)) ||
            (!type && class_name && ends_with(class_name, task->suffix)))
            return task;
    return NULL;
}

static size_t family_length(const char *class_name)
{
    static const char *const endings[] = {"WithLMHeadModel", "LMHeadModel", "EncoderModel",
                                          "Model"};
    /* RoFormer has "For" in its own name. */
    for (const char *at = class_name; (at = strstr(at, "For")); at++)
        if (at[3] >= 'A' && at[3] <= 'Z')
            return (size_t)(at - class_name);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(class_name, endings[i]))
            return strlen(class_name) - strlen(endings[i]);
    return strlen(class_name);
}

void buf_task_class(struct buf *out, const struct task *task, const char *class_name)
{
    buf_add(out, class_name, family_length(class_name));
    buf_str(out, task->suffix);
}

bool name_scores_labels(const char *name)
{
    return matches_any("~score.weight ~classifier.weight ~classifier.out_proj.weight "
                       "~classification_head.out_proj.weight ~qa_outputs.weight",
                       name);
}

bool name_predicts_tokens(const char *name)
{
    return matches_any("lm_head.* embed_out.* cls.* predictions.* lm_predictions.* "
                       "mask_predictions.* vocab_transform.* vocab_layer_norm.* vocab_projector.* "
                       "generator_lm_head.* generator_predictions.* discriminator_predictions.* "
                       "decoder.weight decoder.bias",
                       name);
}

const char *pooler_of(const char *model_type)
{
    for (size_t i = 0; model_type && i < COUNT_OF(poolers); i++)
        if (matches_any(poolers[i].types, model_type))
            return poolers[i].weight;
    return NULL;
}
