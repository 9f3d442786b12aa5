/*
 * An adapter, in parts with a NUL between them: its config, which may be empty, a sketch of its
 * tensors and metadata, and optionally its tokenizer. It is merged into a small model. A refusal
 * must change nothing, and a merge must be readable and resume.
 */
#include "files.h"
#include "ops/edit.h"
#include "ops/verbs.h"

static const char sketch[] = "=\tformat\tpt\n"
                             "model.embed_tokens.weight\tBF16\t<\t6\t4\n"
                             "model.layers.0.attn.q_proj.weight\tF32\t<\t4\t4\n"
                             "model.layers.0.attn.q_proj.bias\tF32\t<\t4\n"
                             "model.layers.0.mlp.c_fc.weight\tF16\t8\t4\t8\n"
                             "model.layers.1.attn.q_proj.weight\tF8_E4M3\t8\t4\t4\n"
                             "model.layers.1.attn.to_out.0.weight\tF64\t<\t4\t4\n"
                             "model.conv.weight\tF32\t<\t4\t2\t3\t3\n"
                             "model.mlp.experts.gate_up_proj\tF32\t<\t2\t4\t4\n"
                             "model.mlp.experts.down_proj\tBF16\t<\t2\t4\t2\n"
                             "moe.experts.0.w2.weight\tF32\t<\t4\t2\n"
                             "moe.experts.1.w2.weight\tF32\t<\t4\t2\n"
                             "model.ids\tI32\t0\t4\n"
                             "score.weight\tF32\t<\t2\t4\n";
/* Its names are translated, so it is the model for any adapter that speaks of blocks. */
static const char image_sketch[] =
    "model.diffusion_model.double_blocks.0.img_attn.qkv.weight\tF32\t<\t12\t4\n"
    "model.diffusion_model.double_blocks.0.img_attn.qkv.bias\tF32\t<\t12\n"
    "model.diffusion_model.final_layer.adaLN_modulation.1.weight\tBF16\t<\t4\t4\n"
    "model.diffusion_model.input_blocks.1.0.in_layers.2.weight\tF32\t<\t4\t2\t3\t3\n"
    "model.diffusion_model.input_blocks.3.0.op.weight\tF32\t<\t4\t4\t1\t1\n"
    "single_transformer_blocks.0.attn.to_q.weight\tF32\t<\t2\t4\n"
    "single_transformer_blocks.0.attn.to_k.weight\tF16\t8\t2\t4\n"
    "single_transformer_blocks.0.attn.to_v.weight\tF32\t<\t2\t4\n"
    "single_transformer_blocks.0.proj_mlp.weight\tF32\t<\t8\t4\n"
    "conditioner.embedders.1.model.transformer.resblocks.0.attn.in_proj_weight\tF32\t<\t12\t4\n"
    "conditioner.embedders.1.model.text_projection\tF32\t<\t4\t2\n";
static const char config[] = "{\"architectures\": [\"TinyForCausalLM\"], \"vocab_size\": 6, "
                             "\"tie_word_embeddings\": true, \"num_hidden_layers\": 2}";
static const char tokenizer[] =
    "{\"model\": {\"vocab\": {\"a\": 0, \"b\": 1, \"c\": 2, \"d\": 3}}, "
    "\"added_tokens\": [{\"id\": 4, \"content\": \"<s>\"}]}";

static bool merge_adapter(struct workspace *ws, const char *path)
{
    /* --lora is the first of its parameters. */
    struct request request = {merge_command.name, .arguments = {{.items = &path, .count = 1}}};
    AUTO_BUF struct buf out = {0};
    return edit_run(&merge_command, ws, &request, &out);
}

static struct workspace *open_model(const char *path)
{
    struct workspace *ws = workspace_open(&(struct opening){path, .purpose = OPEN_TO_MANAGE});
    REQUIRE(ws);
    return ws;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint64_t digests[2];
    char model[PATH_MAX], adapter[PATH_MAX];
    const char *text = (const char *)data, *end = memchr(text, 0, size);
    if (!end)
        return 0;
    size_t config_size = (size_t)(end - text), rest = size - config_size - 1;
    size_t sketch_size = strnlen(end + 1, rest);
    bool is_image = memmem(end + 1, sketch_size, "blocks", strlen("blocks"));
    const char *tensors = is_image ? image_sketch : sketch;
    uint64_t *unedited = &digests[is_image];
    make_empty_folder(model, "model");
    put_file(model, "model/config.json", config, strlen(config));
    put_file(model, "model/tokenizer.json", tokenizer, strlen(tokenizer));
    put_model(model, "model/model.safetensors", tensors, strlen(tensors));
    make_empty_folder(adapter, "adapter");
    if (config_size)
        put_file(adapter, "adapter/adapter_config.json", text, config_size);
    if (sketch_size < rest)
        put_file(adapter, "adapter/tokenizer.json", end + sketch_size + 2, rest - sketch_size - 1);
    /* A file of PEFT's name is refused without its config. */
    const char *name = config_size ? "adapter/adapter_model.safetensors" : "adapter/a.safetensors";
    put_model(adapter, name, end + 1, sketch_size);

    struct workspace *ws = open_model(model);
    if (!*unedited)
        *unedited = check_files(ws);
    *last_error() = (struct error){0};
    bool is_merged = merge_adapter(ws, adapter);
    if (!is_merged)
        check_refusal();
    uint64_t digest = check_files(ws);
    workspace_close(ws);
    REQUIRE(is_merged || digest == *unedited);
    if (is_merged) {
        ws = open_model(model);
        REQUIRE(check_files(ws) == digest);
        workspace_close(ws);
    }
    return 0;
}
