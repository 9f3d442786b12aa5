#include "merge/parameters.h"

#include "arch/module_names.h"

#define WRAPPER ".base_layer"
/* PEFT's, for a config that has none. */
#define DEFAULT_RANK 8

size_t wrappers_length(const char *module, size_t length, size_t *depth)
{
    size_t cut = 0, step = strlen(WRAPPER);
    for (*depth = 0; length - cut > step; cut += step, ++*depth)
        if (memcmp(module + length - cut - step, WRAPPER, step) != 0)
            break;
    return cut;
}

/*
 * The parameter that the target names in this module, or NULL. A bare name would fit any module,
 * and only the model knows which have it. Those of experts are known.
 */
static const char *parameter_named(const struct lora_settings *settings, const char *target,
                                   const char *module)
{
    const char *dot = strrchr(target, '.');
    size_t length = strlen(module), path = dot ? (size_t)(dot - target) : 0;
    if (dot)
        return path <= length && memcmp(module + length - path, target, path) == 0 &&
                       (path == length || module[length - path - 1] == '.')
                   ? dot + 1
                   : NULL;
    bool is_of_experts = strstr(target, "_proj") && !ends_with(target, "_weight");
    if (module_has_experts(module))
        return is_of_experts ? target : NULL;
    bool is_layer =
        settings->may_target_all || settings_look_up(settings, &settings->targets, module, 0) != 0;
    return is_of_experts || is_layer ? NULL : target;
}

static bool is_targeted(const struct adapter *adapter, const struct lora_settings *settings,
                        const char *module, const char *parameter)
{
    VEC_EACH (target, &adapter->config.extras.parameters) {
        const char *named = parameter_named(settings, *target, module);
        if (named && str_eq(named, parameter))
            return true;
    }
    return false;
}

static bool is_known(const char *parameter, bool has_gate_and_up)
{
    for (const struct expert_parameter *known = expert_parameters; known->name; known++)
        if (str_eq(parameter, known->name))
            return true;
    return has_gate_and_up && str_eq(parameter, "gate_proj");
}

/* The wrapper of a module's last parameter is the outermost. */
static const char *find_among_experts(const struct adapter *adapter,
                                      const struct lora_settings *settings, const char *module,
                                      size_t depth, bool has_gate_and_up)
{
    const char *first = has_gate_and_up ? "gate_up_proj" : "up_proj";
    if (is_targeted(adapter, settings, module, "down_proj") && !depth--)
        return "down_proj";
    return !depth && is_targeted(adapter, settings, module, first) ? first : NULL;
}

bool patch_find_parameter(const struct adapter *adapter, struct patch *patch, size_t depth)
{
    const char *module = patch->module, *first = NULL;
    const struct lora_settings *settings = adapter_config_find(&adapter->config, module);
    if (!settings)
        return true;
    bool has_gate_and_up = is_targeted(adapter, settings, module, "gate_up_proj");
    bool are_several = false, are_known = true;
    VEC_EACH (target, &adapter->config.extras.parameters) {
        const char *named = parameter_named(settings, *target, module);
        if (!named)
            continue;
        first = first ? first : named;
        are_several |= !str_eq(named, first);
        are_known &= is_known(named, has_gate_and_up);
    }
    if (!are_several && !depth)
        patch->parameter = first;
    else if (are_known)
        patch->parameter = find_among_experts(adapter, settings, module, depth, has_gate_and_up);
    if (patch->parameter || (!first && !depth))
        return true;
    return FAIL(ENOTSUP,
                "\"%s\" is for a parameter of \"%s\", but its target_parameters do not tell stfs "
                "which; merge it with PEFT",
                patch->key, module);
}

bool patch_count_experts(const struct lora_settings *settings, struct patch *patch)
{
    if (patch->form != FORM_LORA)
        return FAIL(ENOTSUP, "\"%s\" is for a parameter, and is no LoRA", patch->key);
    double rank = settings_look_up(settings, &settings->ranks, patch->name,
                                   settings->rank != 0 ? settings->rank : DEFAULT_RANK);
    bool divides = rank >= 1 && rank <= (double)patch->rank && patch->rank % (size_t)rank == 0;
    if (!divides || patch->parts[PART_DOWN]->spec.rank != 2 || patch->parts[PART_MAGNITUDE])
        return FAIL(EINVAL,
                    "\"%s\" is %s, which is no stack of factors of rank %g, as its config says",
                    patch->key, spec_label(&patch->parts[PART_DOWN]->spec).text, rank);
    patch->experts = patch->rank / (size_t)rank;
    patch->rank = (size_t)rank;
    patch->is_oriented = true;
    return true;
}
