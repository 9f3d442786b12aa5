/* Settings that the tensors depend on, and that the edits have taken out or made unreadable. */
#include "model/quantised.h"
#include "review/config/fit.h"

/* Tools drop a count that another key repeats, and nested ones that are the default. */
static bool is_needed(const struct statement *setting, const bool *role_is_left)
{
    enum key_role role = setting->role;
    bool is_basic = role == KEY_LAYERS || role == KEY_EXPERTS || role == KEY_TOKENS ||
                    role == KEY_HIDDEN || role == KEY_HEADS;
    return is_basic && !statement_home(setting) && !role_is_left[role];
}

static bool is_mistyped(struct stated stated)
{
    if (stated_starts(stated, '"') || stated_starts(stated, 'N') || stated_starts(stated, 'I'))
        return true;
    return stated.text.at && is_digit(*stated.text.at) && !stated.is_number &&
           stated.text.length > 1;
}

bool fit_lost_settings(struct fit *fit)
{
    bool role_is_left[KEY_ROLES] = {0};
    VEC_EACH (setting, &fit->statements.list)
        role_is_left[setting->role] |= setting->after.text.at != NULL;
    VEC_EACH (setting, &fit->statements.list) {
        if (!fit->is_strict || !key_gives_size(setting->role) || !setting->before.is_number)
            continue;
        if (is_mistyped(setting->after))
            return fit_warn(fit,
                            "%s is no longer a whole number; write it without quotes or a point",
                            setting->key);
        if (!setting->after.text.at && is_needed(setting, role_is_left))
            return fit_warn(fit, "%s is gone, so a loader would take its own default; put it back",
                            setting->key);
    }
    return true;
}

static const struct planned *find_untouched_scale(const struct fit *fit)
{
    VEC_EACH (tensor, &fit->plan->tensors)
        if (is_untouched(tensor) && starts_with(tensor->name, fit->prefix) &&
            quantised_has_sign(tensor->name, SIGN_OF_SCALES))
            return tensor;
    return NULL;
}

static bool rereads_codes(const struct statement *setting)
{
    if (setting->role != KEY_QUANTISATION || !key_lays_out_codes(setting->name) ||
        !setting->before.text.at || stated_starts(setting->before, 'n'))
        return false;
    /* The settings of a single module go along with its name, which scales.c judges. */
    bool is_of_module =
        strchr(strstr(setting->key, "quantization"), '/') != strrchr(setting->key, '/');
    return statement_has_changed(setting) && (setting->after.text.at || !is_of_module);
}

bool fit_quantisation(struct fit *fit)
{
    VEC_EACH (setting, &fit->statements.list) {
        if (!fit->review->saves_files || fit->recoded.is_recoded || !rereads_codes(setting))
            continue;
        const struct planned *scale = find_untouched_scale(fit);
        return !scale ||
               plan_warn(fit->plan, WARNING_SCALES, fit->shown_as,
                         "%s has %s, so a loader would misread or ignore scales such as %s; put it "
                         "back, or open the model with -o dequantize",
                         setting->key, setting->after.text.at ? "changed" : "gone", scale->name);
    }
    return true;
}
