/*
 * A config, a LIST of layers and one of experts, with a NUL between them. A refusal must change
 * nothing, and an edit must leave a config that is JSON, and resume.
 */
#include "arch/config.h"
#include "files.h"
#include "ops/edit.h"
#include "ops/verbs.h"
#include "plan/files.h"

#define MIXTURE(layer)                                               \
    "layers." layer ".mlp.gate.weight\tF32\t<\t2\t4\n"               \
    "layers." layer ".mlp.experts.0.up_proj.weight\tBF16\t<\t2\t4\n" \
    "layers." layer ".mlp.experts.1.up_proj.weight\tBF16\t<\t2\t4\n"

static const char sketch[] =
    "layers.0.mlp.up_proj.weight\tF32\t<\t4\t4\n" MIXTURE("1") MIXTURE("2");

static struct workspace *open_model(const char *path)
{
    struct workspace *ws = workspace_open(&(struct opening){path, .purpose = OPEN_TO_MANAGE});
    REQUIRE(ws);
    return ws;
}

static void check_config(struct workspace *ws)
{
    AUTO_PLAN struct plan plan = {0};
    AUTO_BUF struct buf text = {0};
    REQUIRE(plan_build(&plan, workspace_draft(ws)));
    const struct planned_file *file = plan_find_file(&plan, CONFIG_FILE);
    REQUIRE(!file || (read_companion_text(file->bytes, &text) && config_check(&text)));
}

/* The list is the first parameter of both verbs. */
static void try_verb(struct workspace *ws, const struct command *verb, const char *list)
{
    struct request request = {verb->name, .arguments = {{.items = &list, .count = 1}}};
    AUTO_BUF struct buf out = {0};
    uint64_t before = check_files(ws);
    *last_error() = (struct error){0};
    if (edit_run(verb, ws, &request, &out)) {
        check_config(ws);
        return;
    }
    check_refusal();
    REQUIRE(check_files(ws) == before);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ARENA struct arena arena = {0};
    char model[PATH_MAX];
    const char *config = arena_copy(&arena, data, size);
    const char *layers = config ? config + strlen(config) + 1 : NULL;
    if (!config || layers >= config + size || layers + strlen(layers) >= config + size)
        return 0;
    make_empty_folder(model, "model");
    put_file(model, "model/config.json", config, strlen(config));
    put_model(model, "model/model.safetensors", sketch, strlen(sketch));

    struct workspace *ws = open_model(model);
    try_verb(ws, &experts_command, layers + strlen(layers) + 1);
    try_verb(ws, &layers_command, layers);
    uint64_t digest = check_files(ws);
    workspace_close(ws);
    ws = open_model(model);
    REQUIRE(check_files(ws) == digest);
    workspace_close(ws);
    return 0;
}
