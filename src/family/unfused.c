#include "family/unfused.h"

static const struct fusion {
    const char *fused, *parts[2];
    enum hparam first_rows;
} fusions[] = {
    {".attn_qkv_gate.weight", {".attn_qkv.weight", ".attn_gate.weight"}, HP_LINEAR_QKV},
    {".ssm_beta_alpha.weight", {".ssm_beta.weight", ".ssm_alpha.weight"}, HP_LINEAR_HEADS},
};

static bool add_rows(struct model *model, struct tensor tensor, const struct fusion *fusion,
                     size_t part, uint64_t border)
{
    uint64_t rows = tensor.spec.shape[0], row_size = tensor.size / rows;
    uint64_t shape[] = {part ? rows - border : border, tensor.spec.shape[1]};
    int stem = (int)(strlen(tensor.name) - strlen(fusion->fused));
    tensor.name = arena_printf(&model->arena, "%.*s%s", stem, tensor.name, fusion->parts[part]);
    tensor.spec.shape = arena_copy(&model->arena, shape, sizeof shape);
    tensor.start += part ? border * row_size : 0;
    tensor.size = shape[0] * row_size;
    return tensor.name && tensor.spec.shape && model_add(model, tensor);
}

static bool add_tensor(struct model *model, const struct tensor *tensor, const struct hparams *hp)
{
    for (const struct fusion *fusion = fusions; fusion < fusions + COUNT_OF(fusions); fusion++) {
        uint64_t border = hparam(hp, fusion->first_rows);
        if (border && ends_with(tensor->name, fusion->fused) && tensor->spec.rank == 2 &&
            tensor->spec.shape[0] > border)
            return add_rows(model, *tensor, fusion, 0, border) &&
                   add_rows(model, *tensor, fusion, 1, border);
    }
    return model_add(model, *tensor);
}

bool gguf_unfuse(struct model *unfused, const struct model *gguf, const struct hparams *hp)
{
    VEC_EACH (tensor, &gguf->tensors)
        if (!add_tensor(unfused, tensor, hp))
            return false;
    return true;
}
