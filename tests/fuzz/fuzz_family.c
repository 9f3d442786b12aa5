/*
 * A config.json, and after a NUL perhaps changes of the keys that it gives. A model that has just
 * the tensors of an accepted config must convert, and again after the way back.
 */
#include "family/from_gguf.h"
#include "family/hparams_config.h"
#include "family/members.h"
#include "family/to_gguf.h"
#include "harness.h"

enum { LARGEST_TENSOR = 1 << 14, MOST_TENSORS = 500 };

static bool add_member(void *context, const struct member *member)
{
    static const float zeros[LARGEST_TENSOR];
    struct model *model = context;
    struct operand shape = member_shape(member);
    uint64_t count = 1;
    uint64_t experts = member->rule->changes & STACKED ? hparam(member->hp, HP_EXPERTS) : 1;
    for (size_t axis = 0; axis < shape.rank; axis++)
        if (!mul_u64(count, shape.shape[axis], &count) || !count || count > LARGEST_TENSOR)
            return false;
    if (member->rule->changes & ODD_ROWS ||
        (member_is_head(member) && !hparam(member->hp, HP_UNTIED)))
        return true;
    for (uint64_t i = 0; i < experts; i++) {
        AUTO_OPERAND struct operand tensor = {0};
        struct member_name name =
            member_name(member, member->hp->family->prefix, member->rule->name, &i);
        REQUIRE(operand_of_floats(&tensor, zeros, count));
        shape.expr = tensor.expr;
        shape.dtype = tensor.dtype;
        REQUIRE(operand_store(&shape, model, name.text));
    }
    return model->tensors.count < MOST_TENSORS;
}

static void check_way_back(const struct model *gguf)
{
    CLEANUP(dense_model_free) struct dense_model dense = {0};
    AUTO_HPARAMS struct hparams hp = {0};
    AUTO_MODEL struct model again = {0};
    const char *left_out;
    if (!model_from_gguf(&dense, gguf, NULL)) {
        check_refusal();
        return;
    }
    REQUIRE(buf_ok(&dense.files->text) && config_check(&dense.files->text));
    if (!hparams_read_config(&hp, &dense.files->text, CONFIG_TO_COMPARE)) {
        check_refusal();
        return;
    }
    REQUIRE(tensors_to_gguf(&again, &dense.model, &hp, &left_out));
    VEC_EACH (tensor, &again.tensors) {
        char byte;
        REQUIRE(tensor_read(tensor, &byte, 1, tensor->size - 1));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf config = {0};
    AUTO_HPARAMS struct hparams hp = {0};
    AUTO_MODEL struct model model = {0};
    AUTO_MODEL struct model gguf = {0};
    const char *left_out;
    size_t length = size ? strnlen((const char *)data, size) : 0;
    buf_add(&config, data, length);
    if (!buf_ok(&config) || !hparams_read_config(&hp, &config, CONFIG_TO_CONVERT)) {
        check_refusal();
        return 0;
    }
    if (!members_visit(&hp, add_member, &model))
        return 0;
    REQUIRE(tensors_to_gguf(&gguf, &model, &hp, &left_out));
    if (length < size) {
        struct json json = json_open((const char *)data + length + 1, size - length - 1);
        if (!metadata_read(&gguf.metadata, &json, &gguf.arena, NULL))
            return 0;
    }
    check_way_back(&gguf);
    return 0;
}
