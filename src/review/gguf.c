/* What holds for a GGUF file, whatever model it has. */
#include "format/gguf/gguf.h"
#include "review/rules.h"

/* The writer refuses these too, but names only the first, and no file of the mount. */
bool review_ggml_limits(struct review *review)
{
    struct plan *plan = &review->plan;
    VEC_EACH (tensor, &plan->tensors) {
        if (!source_is_gguf(plan->source) || !tensor->spec ||
            (tensor->was && !planned_is_renamed(tensor) &&
             spec_equal(tensor->spec, &tensor->was->spec)))
            continue;
        if (!gguf_check_tensor(tensor->name, tensor->spec) && !plan_blame(plan, tensor->path))
            return false;
    }
    return true;
}

/* Ollama calls each file by the hash of its bytes, and checks that only when it fetches one. */
bool review_ollama_blob(struct review *review)
{
    static const char prefix[] = "sha256-";
    struct plan *plan = &review->plan;
    char real[PATH_MAX];
    if (!source_is_gguf(plan->source) || !plan_has_changes(plan) ||
        !path_real(real, plan->source->path))
        return true;
    const char *name = path_name(real);
    if (!starts_with(name, prefix) || strspn(name + strlen(prefix), "0123456789abcdef") != 64)
        return true;
    return plan_warn(plan, WARNING_SHARING, path_name(plan->source->path),
                     "it is named for its hash, as in Ollama's store, where every model that has "
                     "these weights would change; save with `stfs commit -o output=NAME.gguf`");
}
