#include "family/from_gguf.h"

#include "arch/config_dtype.h"
#include "family/hparams_config.h"
#include "family/hparams_gguf.h"
#include "family/keys.h"
#include "family/members.h"
#include "family/mix.h"
#include "family/pooling.h"
#include "family/rope.h"
#include "family/unfused.h"
#include "model/typed.h"

struct conversion {
    struct dense_model *dense;
    const struct model *gguf;
    const struct dtype *dtype;
    bool *taken;
    struct operand even; /* it waits for the odd rows */
};

static const struct tensor *take(struct conversion *conversion, const char *name)
{
    const struct tensor *tensor = model_find(conversion->gguf, name);
    if (tensor)
        conversion->taken[model_position(conversion->gguf, tensor)] = true;
    return tensor;
}

static struct operand shape_in_gguf(const struct member *member)
{
    unsigned changes = member->rule->changes;
    struct operand own = member_shape(member), shape = own;
    if (changes & STACKED)
        return (struct operand){
            .shape = {hparam(member->hp, HP_EXPERTS), own.shape[0], own.shape[1]}, .rank = 3};
    if (changes & TRANSPOSED) {
        shape.shape[own.rank - 2] = own.shape[own.rank - 1];
        shape.shape[own.rank - 1] = own.shape[own.rank - 2];
    }
    if (changes & (EVEN_ROWS | ODD_ROWS))
        shape.shape[1] /= 2;
    return shape;
}

static struct operand squeezed(const struct operand *operand)
{
    struct operand result = {0};
    for (size_t axis = 0; axis < operand->rank; axis++)
        if (operand->shape[axis] != 1)
            result.shape[result.rank++] = operand->shape[axis];
    return result;
}

/* Writers differ in whether they keep an axis of length 1. */
static void reshape_like(struct operand *operand, const struct operand *shape)
{
    struct operand found = squeezed(operand), wanted = squeezed(shape);
    if (memcmp(found.shape, wanted.shape, sizeof found.shape) != 0)
        return;
    memcpy(operand->shape, shape->shape, sizeof shape->shape);
    operand->rank = shape->rank;
}

static bool store(struct conversion *conversion, const struct member *member,
                  const struct operand *operand, const uint64_t *expert)
{
    const char *prefix = member->hp->family->prefix;
    return operand_store(operand, &conversion->dense->model,
                         member_name(member, prefix, member->rule->name, expert).text);
}

static bool store_experts(struct conversion *conversion, const struct member *member,
                          const struct operand *stack)
{
    for (uint64_t i = 0; i < stack->shape[0]; i++) {
        AUTO_OPERAND struct operand expert = {0};
        if (!operand_index(&expert, stack, i) || !store(conversion, member, &expert, &i))
            return false;
    }
    return true;
}

static bool load(struct conversion *conversion, const struct member *member,
                 const struct tensor *tensor, struct operand *operand)
{
    /* A shift or a logarithm comes before the rounding, and the latter is always kept wide. */
    unsigned changes = member->rule->changes;
    const struct dtype *wide = &dtypes[DTYPE_F32];
    const struct dtype *last = changes & MINUS_EXP ? wide : conversion->dtype;
    struct operand shape = shape_in_gguf(member);
    if (!operand_of_tensor(operand, tensor))
        return false;
    reshape_like(operand, &shape);
    return operand_check_shape(operand, &shape, tensor->name) &&
           operand_recode(operand, changes & PLUS_ONE ? wide : last, tensor->name) &&
           member_change_back(member, operand) && operand_recode(operand, last, tensor->name);
}

static bool convert_member(void *context, const struct member *member)
{
    struct conversion *conversion = context;
    unsigned changes = member->rule->changes;
    const struct tensor *tensor = take(conversion, member->gguf);
    if (member->is_needless || (!tensor && member_is_head(member)))
        return true;
    if (!tensor)
        return FAIL(EINVAL, "it has no %s, which transformers needs", member->gguf);
    if (changes & EVEN_ROWS) {
        operand_free(&conversion->even);
        return load(conversion, member, tensor, &conversion->even);
    }
    AUTO_OPERAND struct operand loaded = {0};
    struct operand *operand = changes & ODD_ROWS ? &conversion->even : &loaded;
    if (!load(conversion, member, tensor, &loaded) ||
        (changes & ODD_ROWS && !operand_interleave(operand, &loaded)) ||
        (changes & TRANSPOSED && !operand_transpose(operand)))
        return false;
    return changes & STACKED ? store_experts(conversion, member, operand)
                             : store(conversion, member, operand, NULL);
}

static bool add_notice(struct dense_model *dense, const char *what, const char *cause)
{
    const char *text = arena_printf(&dense->model.arena, "%s: %s", what, cause);
    return text && VEC_PUSH(&dense->notices, text);
}

static bool check_rest(struct conversion *conversion, const struct hparams *hp, bool has_drafts)
{
    const struct model *gguf = conversion->gguf;
    for (size_t list = 0; list < COUNT_OF(hp->rope.divisors) && hp->rope.divisors[list]; list++)
        take(conversion, rope_tensor_name(&hp->rope, list));
    VEC_EACH (tensor, &gguf->tensors) {
        bool is_draft = has_drafts && starts_with(tensor->name, "blk.") &&
                        strtoull(tensor->name + strlen("blk."), NULL, 10) >= hparam(hp, HP_LAYERS);
        if (!conversion->taken[model_position(gguf, tensor)] && !is_draft)
            return FAIL(EINVAL, "transformers has no place for %.300s in such a model",
                        tensor->name);
    }
    return !has_drafts || add_notice(conversion->dense, "left out the layers that guess tokens",
                                     "transformers does without them");
}

static struct buf *add_file(struct dense_model *dense, const char *path)
{
    struct dense_file *file = dense->files;
    while (file->path)
        file++;
    assert(file < dense->files + COUNT_OF(dense->files) - 1);
    file->path = path;
    return &file->text;
}

/* Some writers give an id out of range for none. */
static void write_token_id(struct buf *config, const char *setting, const struct metadata *keys,
                           const char *key, uint64_t vocabulary)
{
    uint64_t id;
    config_put_key(config, setting);
    if (metadata_count(keys, key, &id) && id < vocabulary)
        buf_u64(config, id);
    else
        buf_str(config, "null");
}

static bool write_config(struct dense_model *dense, const struct hparams *hp,
                         const struct metadata *keys, const struct dtype *dtype)
{
    uint64_t vocabulary = hparam(hp, HP_VOCABULARY);
    struct buf *config = add_file(dense, CONFIG_FILE);
    buf_char(config, '{');
    if (!hparams_write_config(hp, config))
        return false;
    write_token_id(config, "bos_token_id", keys, "tokenizer.ggml.bos_token_id", vocabulary);
    write_token_id(config, "pad_token_id", keys, "tokenizer.ggml.padding_token_id", vocabulary);
    config_put_key(config, "eos_token_id");
    if (!vocab_write_stops(keys, vocabulary, config))
        return false;
    for (size_t i = 0; config_dtype_name(dtype) && i < DTYPE_KEYS; i++) {
        config_put_key(config, dtype_keys[i]);
        buf_json_stored(config, config_dtype_name(dtype));
    }
    buf_str(config, "\n}\n");
    if (hp->pooling) {
        struct buf *modules = add_file(dense, MODULES_FILE);
        pooling_write(hp, modules, add_file(dense, POOLING_FILE));
    }
    return true;
}

static bool write_tokenizer(struct dense_model *dense, const struct metadata *keys)
{
    struct vocab_texts texts = {0};
    if (vocab_from_gguf(keys, &texts)) {
        *add_file(dense, "tokenizer.json") = texts.tokenizer;
        *add_file(dense, "tokenizer_config.json") = texts.settings;
        return true;
    }
    vocab_texts_free(&texts);
    return (last_error()->code == ENOENT || last_error()->code == ENOTSUP) &&
           add_notice(dense, "the folder gets no tokenizer, so copy the original's into it",
                      last_error()->message);
}

bool model_from_gguf(struct dense_model *dense, const struct model *gguf, const struct dtype *dtype)
{
    AUTO_HPARAMS struct hparams hp = {0};
    AUTO_MODEL struct model unfused = {0};
    const struct metadata *keys = &gguf->metadata;
    if (!hparams_read_gguf(&hp, gguf) || !gguf_unfuse(&unfused, gguf, &hp))
        return false;
    AUTO_FREE bool *taken = mem_zeroed(unfused.tensors.count + 1, sizeof *taken);
    dtype = dtype ? dtype : &dtypes[gguf_type_of(gguf)->dtype];
    struct conversion conversion = {dense, &unfused, dtype, taken};
    bool ok = taken && members_visit(&hp, convert_member, &conversion);
    operand_free(&conversion.even);
    return ok && check_rest(&conversion, &hp, key_number(keys, DRAFT_LAYERS_KEY, 0) > 0) &&
           metadata_set(&dense->model.metadata, "format", "pt") &&
           write_config(dense, &hp, keys, dtype) && write_tokenizer(dense, keys);
}

void dense_model_free(struct dense_model *dense)
{
    model_free(&dense->model);
    for (struct dense_file *file = dense->files; file->path; file++)
        buf_free(&file->text);
    free(dense->notices.items);
}
