#include "format/gguf/numbering.h"
#include "format/gguf/settings.h"
#include "ops/edit.h"
#include "ops/text_file.h"
#include "parts/mixtures.h"

enum { KEEP, FUSE, SPLIT, STACK };

static bool check_arguments(const struct request *request)
{
    const string_list *given = request->arguments;
    return !!given[KEEP].count + !!given[FUSE].count + !!given[SPLIT].count == 1 ||
           REFUSE("give one of --keep LIST, --fuse and --split");
}

/* Only the command can read the user's files, so the @ is followed by the file's text. */
static bool prepare(struct request *request)
{
    AUTO_BUF struct buf text = {0};
    const char *list = request_argument(request, KEEP);
    if (!check_arguments(request))
        return false;
    if (!list || *list != '@')
        return true;
    buf_char(&text, '@');
    return buf_text_file(&text, list + 1) && buf_ok(&text) &&
           (request->arguments[KEEP].items[0] = arena_strdup(&request->arena, text.data));
}

static void add_json(struct buf *out, const struct mixtures *mixtures, bool keeps, bool fuses)
{
    json_begin_list(out, "experts");
    VEC_EACH (mixture, &mixtures->all) {
        json_begin_object(out, NULL);
        json_put_text(out, "prefix", mixture->prefix);
        json_put_count(out, "count", keeps ? mixture->kept.count : mixture->count);
        json_put_bool(out, "fused", keeps ? mixture->is_fused : fuses);
        json_end_object(out);
    }
    json_end_list(out);
}

static void add_result(const struct edit *edit, const struct mixtures *mixtures, size_t count)
{
    const struct request *request = edit->request;
    const struct mixture *first = mixtures->all.items;
    bool keeps = request->arguments[KEEP].count, fuses = request->arguments[FUSE].count;
    buf_changed_settings(edit->out, &mixtures->target.config, request->json);
    if (request->json)
        add_json(edit->out, mixtures, keeps, fuses);
    else if (keeps)
        buf_printf(edit->out, "%s %zu of %" PRIu64 " experts in %zu layer%s\n",
                   request->dry_run ? "would keep" : "kept", first->kept.count, first->count, count,
                   plural(count));
    else if (count)
        buf_printf(edit->out, "%s the experts of %zu layer%s\n",
                   request->dry_run ? (fuses ? "would fuse" : "would split")
                                    : (fuses ? "fused" : "split"),
                   count, plural(count));
    else
        buf_printf(edit->out, "the experts are %s already\n", fuses ? "fused" : "separate");
}

static bool check_gguf(const struct plan *plan, bool keeps)
{
    if (!source_is_gguf(plan->source))
        return true;
    if (!keeps)
        return REFUSE("a GGUF has only one way of storing its experts");
    return gguf_takes_any_experts(&plan->metadata) ||
           REFUSE("stfs does not know how llama.cpp would run \"%.60s\" with other experts; choose "
                  "them before you convert the model",
                  gguf_architecture(&plan->metadata));
}

static bool experts(struct edit *edit)
{
    const struct request *request = edit->request;
    const char *list = request_argument(request, KEEP), *stack = request_argument(request, STACK);
    bool fuses = request->arguments[FUSE].count, is_json = list && *list == '@';
    CLEANUP(mixtures_free) struct mixtures mixtures = {0};
    struct parts_step step = {&edit->plan, &edit->rework, &edit->files};
    if (!check_arguments(request) || !mixtures_find(&mixtures, &step, stack) ||
        !check_gguf(&edit->plan, list))
        return false;
    size_t count = list ? mixtures.all.count : 0;
    if (!(list ? experts_keep(&mixtures, &step, list + is_json, is_json)
               : experts_store(&mixtures, &step, fuses, &count)))
        return false;
    buf_printf(&edit->summary, " %s%.200s",
               list    ? "--keep "
               : fuses ? "--fuse"
                       : "--split",
               is_json ? "@FILE"
               : list  ? list
                       : "");
    if (!edit_apply(edit, count, "layer"))
        return false;
    add_result(edit, &mixtures, count);
    return true;
}

const struct command experts_command = {
    .name = "experts",
    .synopsis =
        "experts [-n] [--json] [--commit] TARGET (--keep LIST | --fuse | --split) [--stack PREFIX]",
    .summary = "Stage fewer experts, or another way of storing them. The config follows.",
    .help =
        "  --keep LIST     keep those experts, such as 0:8+12, and their rows of the router\n"
        "  --keep @FILE    the same from JSON with a list for each layer: {\"0\": [1, 4], ...}\n"
        "  --fuse          store each layer's experts in two tensors, as transformers 5 has them\n"
        "  --split         store each expert's weights by themselves\n"
        "  --stack PREFIX  choose among several stacks that have experts\n"
        "  -n, --dry-run   only say what would change\n" COMMIT_HELP "\nExample:\n"
        "  stfs experts model --keep @kept.json --commit -o output=pruned\n",
    .min_operands = 1,
    .max_operands = 1,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json",
    .parameters = {[KEEP] = {"--keep"},
                   [FUSE] = {"--fuse", PARAMETER_SWITCH},
                   [SPLIT] = {"--split", PARAMETER_SWITCH},
                   [STACK] = {"--stack"}},
    .prepare = prepare,
    .edit = experts,
};
