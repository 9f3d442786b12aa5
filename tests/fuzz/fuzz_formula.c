/* A formula for a small model. A refusal must change nothing, and a result must resume. */
#include "calc/syntax.h"
#include "files.h"
#include "ops/edit.h"
#include "ops/verbs.h"

static const char sketch[] = "h.0.w\tBF16\t<\t4\t6\n"
                             "h.1.w\tF64\t8\t4\t6\n"
                             "d\tF16\t<\t4\n"
                             "m\tI32\t0\t4\t4\n"
                             "t\tF32\t<\t4\t6\n";
static const char *names[] = {"d", "m", "t"}, *bindings[] = {"d=d", "m=m", "t=t@T"};

static bool calc(struct workspace *ws, const struct syntax *syntax)
{
    enum { FORMULA, LETS = 2 };
    const char *text = syntax->text, *glob = "h.*", *used[COUNT_OF(bindings)];
    struct request request = {calc_command.name, .globs = {&glob, 1},
                              .arguments = {[FORMULA] = {&text, 1}, [LETS] = {used}}};
    for (size_t i = 0; i < COUNT_OF(bindings); i++)
        if (syntax->used_variables >> i & 1)
            used[request.arguments[LETS].count++] = bindings[i];
    AUTO_BUF struct buf out = {0};
    return edit_run(&calc_command, ws, &request, &out);
}

static struct workspace *open_model(const char *path)
{
    struct workspace *ws = workspace_open(&(struct opening){path, .purpose = OPEN_TO_MANAGE});
    REQUIRE(ws);
    return ws;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char model[PATH_MAX];
    AUTO_ARENA struct arena arena = {0};
    AUTO_SYNTAX struct syntax syntax = {0};
    const char *text = arena_copy(&arena, data, size);
    if (!text || !syntax_parse(&syntax, text, &(string_list){names, COUNT_OF(names)})) {
        check_refusal();
        return 0;
    }
    make_empty_folder(model, "model");
    put_model(model, "model/model.safetensors", sketch, strlen(sketch));
    struct workspace *ws = open_model(model);
    uint64_t unedited = check_files(ws);
    bool is_staged = calc(ws, &syntax);
    if (!is_staged)
        check_refusal();
    uint64_t digest = check_files(ws);
    workspace_close(ws);
    REQUIRE(is_staged || digest == unedited);
    ws = open_model(model);
    REQUIRE(check_files(ws) == digest);
    workspace_close(ws);
    return 0;
}
