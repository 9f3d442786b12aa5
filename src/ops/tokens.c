#include "parts/tokens.h"

#include "base/text.h"
#include "listing/rows.h"
#include "ops/edit.h"

enum { TOKENS, SPECIAL };

static bool prepare(struct request *request)
{
    VEC_EACH (token, &request->arguments[TOKENS])
        if (!**token || !utf8_valid(*token))
            return REFUSE("a token must be valid UTF-8, and not empty");
    return true;
}

static void add_result(const struct edit *edit, const struct token_adding *adding)
{
    const struct request *request = edit->request;
    size_t count = adding->tokens->count;
    buf_changed_settings(edit->out, &adding->config, request->json);
    if (request->json) {
        json_put_count(edit->out, "first_id", adding->first);
        json_put_texts(edit->out, "changed", &adding->tables);
        return;
    }
    buf_name_rows(edit->out, (struct row_style){"changed"}, &adding->tables);
    buf_printf(edit->out, "%s %zu token%s, from id %" PRIu64 " on\n",
               request->dry_run ? "would add" : "added", count, plural(count), adding->first);
}

static bool add_tokens(struct edit *edit)
{
    const string_list *given = edit->request->arguments;
    CLEANUP(token_adding_free) struct token_adding adding = {&given[TOKENS], given[SPECIAL].count};
    if (!tokens_add(&adding, &(struct parts_step){&edit->plan, &edit->rework, &edit->files}))
        return false;
    buf_choice(&edit->summary, &(struct choice){adding.tokens});
    if (!edit_apply(edit, adding.tokens->count, "token"))
        return false;
    add_result(edit, &adding);
    return true;
}

const struct command tokens_command = {
    .name = "tokens",
    .synopsis = "tokens [-n] [--json] [--commit] TARGET TOKEN... [--special]",
    .summary = "Stage new tokens, whose rows are the mean. The tokenizer and the config follow.",
    .help = "  --special       mark them as special, so that decoding can skip them\n"
            "  -n, --dry-run   only say what would change\n" COMMIT_HELP "\nExample:\n"
            "  stfs tokens model '<user>' '<bot>' --special --commit\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json",
    .parameters =
        {[TOKENS] = {"TOKEN", .repeats = true}, [SPECIAL] = {"--special", PARAMETER_SWITCH}},
    .prepare = prepare,
    .edit = add_tokens,
};
