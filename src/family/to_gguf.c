#include "family/to_gguf.h"

#include "adapter/config.h"
#include "arch/patterns.h"
#include "family/hparams_gguf.h"
#include "family/keys.h"
#include "family/members.h"
#include "family/mix.h"
#include "family/pooling.h"
#include "family/rope.h"

/* Old checkpoints store these, but transformers computes them anew. */
#define BUFFERS "~rotary_emb.inv_freq ~attn.bias ~attn.masked_bias ~embeddings.position_ids"

struct conversion {
    struct model *gguf;
    const struct model *model;
    const char *prefix;
    bool *taken;
    const struct tensor *embedding;
};

static const struct tensor *take(struct conversion *conversion, const struct member *member,
                                 const char *own, const uint64_t *expert)
{
    const struct model *model = conversion->model;
    const struct tensor *tensor =
        own ? model_find_tied(model, member_name(member, conversion->prefix, own, expert).text)
            : NULL;
    if (tensor)
        conversion->taken[model_position(model, tensor)] = true;
    return tensor;
}

static bool load(struct operand *operand, const struct tensor *tensor, const struct operand *shape)
{
    return operand_of_tensor(operand, tensor) && operand_check_shape(operand, shape, tensor->name);
}

static bool fail_as_missing(const struct conversion *conversion, const struct member *member,
                            const uint64_t *expert)
{
    return FAIL(EINVAL, "it has no %s, which its " CONFIG_FILE " calls for",
                member_name(member, conversion->prefix, member->rule->name, expert).text);
}

static bool load_fused(struct operand *stack, const struct tensor *fused,
                       const struct member *member)
{
    struct operand one = member_shape(member);
    unsigned half = member->rule->changes & (FIRST_HALF | SECOND_HALF);
    struct operand shape = {
        .shape = {hparam(member->hp, HP_EXPERTS), one.shape[0] * (half ? 2 : 1), one.shape[1]},
        .rank = 3};
    return load(stack, fused, &shape) &&
           (!half || operand_take_half(stack, one.shape[0], half == SECOND_HALF));
}

static bool load_experts(struct operand *stack, struct conversion *conversion,
                         const struct member *member)
{
    const struct tensor *tensor = take(conversion, member, member->rule->also, NULL);
    if (tensor)
        return load_fused(stack, tensor, member);
    uint64_t count = hparam(member->hp, HP_EXPERTS);
    struct operand shape = member_shape(member);
    AUTO_FREE struct operand *experts = mem_zeroed(count, sizeof *experts);
    bool ok = experts;
    for (uint64_t i = 0; ok && i < count; i++) {
        tensor = take(conversion, member, member->rule->name, &i);
        ok = tensor ? load(&experts[i], tensor, &shape) : fail_as_missing(conversion, member, &i);
    }
    ok = ok && operand_stack(stack, experts, count);
    for (uint64_t i = 0; experts && i < count; i++)
        operand_free(&experts[i]);
    return ok;
}

/* transformers keeps a stored head even if the config ties it. llama.cpp ties an absent one. */
static bool settle_head(const struct conversion *conversion, const struct member *member,
                        const struct tensor *head, bool *is_wanted)
{
    bool needs_own = hparam(member->hp, HP_UNTIED) && !member->hp->pooling;
    *is_wanted = head != conversion->embedding && (head || needs_own);
    if (!*is_wanted || !head || !(member->hp->family->traits & TRAIT_NO_HEAD))
        return true;
    bool is_copy;
    *is_wanted = false;
    return tensors_are_equal(head, conversion->embedding, &is_copy) &&
           (is_copy || FAIL(EINVAL,
                            "%s differs from the embedding, which llama.cpp would use in "
                            "its place for this architecture",
                            head->name));
}

static bool store(struct conversion *conversion, const struct member *member,
                  struct operand *operand)
{
    unsigned changes = member->rule->changes;
    if (!member_change(member, operand, changes) ||
        (changes & TRANSPOSED && !operand_transpose(operand)))
        return false;
    if (changes & (EVEN_ROWS | ODD_ROWS) && !operand_take_half(operand, 1, changes & ODD_ROWS))
        return false;
    if (member->rule->shape[1] == HP_ONE)
        *operand = (struct operand){
            operand->expr, operand->dtype, {operand->shape[0], operand->shape[2]}, 2};
    struct spec spec = operand_spec(operand);
    if (!mix_may_change(member->gguf, &spec) &&
        !operand_recode(operand, &dtypes[DTYPE_F32], member->gguf))
        return false;
    return operand_store(operand, conversion->gguf, member->gguf);
}

static bool convert_member(void *context, const struct member *member)
{
    struct conversion *conversion = context;
    AUTO_OPERAND struct operand operand = {0};
    if (member->rule->changes & STACKED)
        return load_experts(&operand, conversion, member) && store(conversion, member, &operand);
    const struct tensor *tensor = take(conversion, member, member->rule->name, NULL);
    if (!tensor)
        tensor = take(conversion, member, member->rule->also, NULL);
    /* Some writers keep the head's name for a tied pair. */
    if (!tensor && member_is_embedding(member) && !hparam(member->hp, HP_UNTIED))
        tensor = model_find(conversion->model, "lm_head.weight");
    if (member_is_embedding(member))
        conversion->embedding = tensor;
    bool is_wanted = !member->is_needless;
    if (member_is_head(member) && !settle_head(conversion, member, tensor, &is_wanted))
        return false;
    if (!is_wanted)
        return true;
    struct operand shape = member_shape(member);
    return tensor ? load(&operand, tensor, &shape) && store(conversion, member, &operand)
                  : fail_as_missing(conversion, member, NULL);
}

static bool check_rest(const struct conversion *conversion, const char **left_out)
{
    VEC_EACH (tensor, &conversion->model->tensors) {
        if (conversion->taken[model_position(conversion->model, tensor)] ||
            matches_any(BUFFERS, tensor->name))
            continue;
        if (!name_is_of_other_part(tensor->name))
            return FAIL(EINVAL,
                        "llama.cpp has no place for %.300s in a model with this " CONFIG_FILE
                        "; remove the tensor if the model does without it",
                        tensor->name);
        *left_out = *left_out ? *left_out : tensor->name;
    }
    return true;
}

static bool store_rope(const struct rope *rope, struct model *gguf)
{
    for (size_t list = 0; list < COUNT_OF(rope->divisors) && rope->divisors[list]; list++) {
        AUTO_OPERAND struct operand operand = {0};
        if (!operand_of_floats(&operand, rope->divisors[list], rope->size / 2) ||
            !operand_store(&operand, gguf, rope_tensor_name(rope, list)))
            return false;
    }
    return true;
}

bool tensors_to_gguf(struct model *gguf, const struct model *model, const struct hparams *hp,
                     const char **left_out)
{
    AUTO_FREE bool *taken = mem_zeroed(model->tensors.count + 1, sizeof *taken);
    struct conversion conversion = {gguf, model, members_find_prefix(hp, model, 0), taken};
    *left_out = NULL;
    return taken && hparams_write_keys(hp, gguf) &&
           members_visit(hp, convert_member, &conversion) && check_rest(&conversion, left_out) &&
           store_rope(&hp->rope, gguf);
}

bool hparams_of_files(struct hparams *hp, struct vocab_files files, enum config_use use)
{
    AUTO_BUF struct buf config = {0};
    if (!files.read(files.context, CONFIG_FILE, &config))
        return false;
    if (!config.data)
        return FAIL(EINVAL, "it has no " CONFIG_FILE ", which tells the architecture");
    return (hparams_read_config(hp, &config, use) || FAIL_IN(CONFIG_FILE)) &&
           pooling_read(hp, files);
}

static bool check_no_adapter(struct vocab_files files)
{
    AUTO_BUF struct buf text = {0};
    return files.read(files.context, ADAPTER_CONFIG_FILE, &text) &&
           (!text.data || FAIL(EINVAL, "transformers would apply the adapter that lies beside it; "
                                       "merge that or not, and then remove " ADAPTER_CONFIG_FILE));
}

bool note_left_out(struct model *gguf, const char *left_out, string_list *notices)
{
    if (!left_out)
        return true;
    const char *text = arena_printf(&gguf->arena,
                                    "left out %s and the rest of its kind, which are no part of "
                                    "the model that llama.cpp runs",
                                    left_out);
    return text && VEC_PUSH(notices, text);
}

/* A window that llama.cpp ignores changes nothing in a text that is no longer than it. */
static bool end_context_at_window(struct hparams *hp, struct model *gguf, string_list *notices)
{
    uint64_t window = hparam(hp, HP_WINDOW);
    if (!(hp->family->traits & TRAIT_NO_WINDOW) || !window || window >= hparam(hp, HP_CONTEXT))
        return true;
    hp->values[HP_CONTEXT] = (double)window;
    const char *text = arena_printf(&gguf->arena,
                                    "the context ends at %" PRIu64 " tokens, since llama.cpp would "
                                    "ignore the \"sliding_window\" in a longer text",
                                    window);
    return text && VEC_PUSH(notices, text);
}

bool model_to_gguf(struct model *gguf, const struct model *model, struct vocab_files files,
                   string_list *notices)
{
    AUTO_HPARAMS struct hparams hp = {0};
    const char *left_out;
    if (!hparams_of_files(&hp, files, CONFIG_TO_CONVERT) || !check_no_adapter(files) ||
        !end_context_at_window(&hp, gguf, notices) ||
        !tensors_to_gguf(gguf, model, &hp, &left_out) || !note_left_out(gguf, left_out, notices) ||
        !metadata_set(&gguf->metadata, FILE_KIND_KEY, "model"))
        return false;
    struct vocab_goal goal = {hparam(&hp, HP_VOCABULARY), hp.family->architecture, hp.pooling,
                              notices};
    if (vocab_to_gguf(files, goal, &gguf->metadata, &gguf->arena))
        return true;
    if (last_error()->code == ENOENT)
        last_error()->code = EINVAL;
    return false;
}
