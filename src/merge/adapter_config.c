#include "merge/adapter_config.h"

#include "arch/config_set.h"
#include "arch/keys.h"
#include "arch/names.h"
#include "arch/patterns.h"
#include "arch/tasks.h"
#include "base/report.h"
#include "expr/weave.h"
#include "merge/adapter_folder.h"
#include "merge/retask.h"
#include "merge/vocabulary.h"
#include "tensor/convert.h"

#define TOKENS_KEY "vocab_size"
#define PAD_KEY "pad_token_id"
/* Setting each takes a pass over the text. */
enum { TAKEN_SETTINGS_MAX = 1024, LABELS_MAX = 1 << 20 };

struct following {
    struct merging *merging;
    const struct adapter *adapter;
    const char *folder;
    struct buf old, new, theirs; /* the last is the config that lies beside the adapter */
    struct settings own, trained;
};

static bool set_number(struct following *following, const char *object, const char *key,
                       uint64_t number)
{
    AUTO_BUF struct buf value = {0};
    buf_u64(&value, number);
    return buf_ok(&value) && config_set(&following->new, object, key, value.data);
}

static bool says_number(const struct settings *settings, const char *key, uint64_t number)
{
    struct json_span value = settings_get(settings, key);
    return value.at && is_digit(*value.at) && strtoull(value.at, NULL, 10) == number;
}

/* The language model of one with several towers may leave the count to its class. */
static bool follow_tokens_in(struct following *following, const struct settings *settings,
                             const char *object, uint64_t old, uint64_t new)
{
    bool is_unsaid = ends_with(object, TEXT_KEY) && !settings_get(settings, TOKENS_KEY).at;
    if ((is_unsaid || says_number(settings, TOKENS_KEY, old)) &&
        !set_number(following, object, TOKENS_KEY, new))
        return false;
    static const char *const inner_keys[] = {TEXT_KEY, "thinker_config"};
    for (size_t i = 0; i < COUNT_OF(inner_keys); i++) {
        AUTO_SETTINGS struct settings inner = {0};
        struct json_span span = settings_object(settings, inner_keys[i]);
        if (!span.at)
            continue;
        const char *path =
            arena_printf(&inner.arena, "%s%s%s", object, *object ? "." : "", inner_keys[i]);
        if (!path || !settings_read(&inner, span) ||
            !follow_tokens_in(following, &inner, path, old, new))
            return false;
    }
    return true;
}

static bool is_resized(const struct merging *merging, const struct patch *patch)
{
    return !spec_same_shape(&merging->outcomes[patch->position].spec,
                            merging->named[patch->position].spec);
}

/* BART and its kin keep a constant for each token, to which a resize adds zeros. No adapter has it.
 */
static bool resize_logits_bias(struct merging *merging, uint64_t old, uint64_t new)
{
    uint32_t position = map_get(&merging->plan.by_name, "final_logits_bias");
    struct spec *spec = position == NOT_FOUND ? NULL : &merging->outcomes[position].spec;
    if (!spec || spec->rank != 2 || spec->shape[0] != 1 || spec->shape[1] != old ||
        !convert_is_castable(spec->dtype))
        return true;
    merging->chosen[position] = true;
    spec->shape = arena_copy(&merging->arena, (uint64_t[]){1, new}, 2 * sizeof new);
    if (!spec->shape || merging->dry_run)
        return spec->shape;
    size_t width = dtype_width(spec->dtype);
    AUTO_BUF struct buf zeros = {0};
    buf_fill(&zeros, 0, (new - min_u64(old, new)) * width);
    AUTO_WEAVE_BUILDER struct weave_builder joined = {1};
    AUTO_EXPR struct expr *kept = merging_bytes(merging, position);
    AUTO_EXPR struct expr *added = kept && buf_ok(&zeros) ? stage_text(merging->ws, &zeros) : NULL;
    return added && weave_add(&joined, kept, (struct cells){0, min_u64(old, new) * width, 1}) &&
           weave_add(&joined, added, (struct cells){0, zeros.length, 1}) &&
           merging_set(merging, position, weave_finish(&joined));
}

static bool follow_tokens(struct following *following)
{
    struct merging *merging = following->merging;
    VEC_EACH (patch, &following->adapter->patches) {
        const struct named_spec *old = &merging->named[patch->position];
        if (!is_resized(merging, patch) ||
            !(name_is(old->name, IS_EMBEDDING) || name_is(old->name, IS_TOKEN_TABLE)))
            continue;
        uint64_t rows = old->spec->shape[0];
        uint64_t new_rows = merging->outcomes[patch->position].spec.shape[0];
        return follow_tokens_in(following, &following->own, "", rows, new_rows) &&
               resize_logits_bias(merging, rows, new_rows);
    }
    return true;
}

/* What TARGET lacks, and what names the class or its labels. How it was loaded does not count. */
static bool take_trained_settings(struct following *following)
{
    const struct settings *own = &following->own, *trained = &following->trained;
    if (trained->entries.count > TAKEN_SETTINGS_MAX)
        return FAIL(EINVAL, "the one beside the adapter has over %d settings", TAKEN_SETTINGS_MAX);
    VEC_EACH (entry, &trained->entries) {
        bool is_news = !settings_get(own, entry->key).at && settings_get(trained, entry->key).at;
        if (matches_any("quantization* _* *dtype *_version use_cache " TIE_KEY, entry->key) ||
            !(is_news || matches_any(TYPE_KEY " " CLASSES_KEY " " LABELS_KEY " label2id " PAD_KEY
                                              " problem_type",
                                     entry->key)))
            continue;
        const char *json =
            arena_copy(&following->trained.arena, entry->value.at, entry->value.length);
        if (!json || !config_set(&following->new, "", entry->key, json))
            return false;
    }
    return true;
}

/* The first of `architectures`, or NULL. */
static const char *class_in(struct settings *settings)
{
    return settings_string(settings, CLASSES_KEY, &settings->arena);
}

static bool set_class(struct following *following, const struct task *task)
{
    const char *own = class_in(&following->own);
    const char *trained = following->adapter->config.extras.class_name;
    AUTO_BUF struct buf name = {0};
    AUTO_BUF struct buf value = {0};
    if (trained && ends_with(trained, task->suffix))
        buf_str(&name, trained);
    else if (own)
        buf_task_class(&name, task, own);
    else
        return true;
    if (!buf_ok(&name))
        return false;
    buf_char(&value, '[');
    buf_json_stored(&value, name.data);
    buf_char(&value, ']');
    notice("the model becomes a %.100s", name.data);
    return buf_ok(&value) && config_set(&following->new, "", CLASSES_KEY, value.data) &&
           retask(following->merging, following->adapter);
}

static bool counts_labels(const struct settings *settings, uint64_t count)
{
    AUTO_SETTINGS struct settings labels = {0};
    return settings_read(&labels, settings_object(settings, LABELS_KEY)) &&
           labels.entries.count == count;
}

static bool set_labels(struct following *following, uint64_t count)
{
    AUTO_BUF struct buf names = {0};
    AUTO_BUF struct buf numbers = {0};
    if (count > LABELS_MAX)
        return FAIL(EINVAL, "it cannot name over %d labels", LABELS_MAX);
    if (settings_get(&following->own, "num_labels").at &&
        !set_number(following, "", "num_labels", count))
        return false;
    if (counts_labels(&following->trained, count))
        return true;
    for (uint64_t i = 0; i < count; i++) {
        buf_printf(&names, "%s\"%" PRIu64 "\": \"LABEL_%" PRIu64 "\"", i ? ", " : "{", i, i);
        buf_printf(&numbers, "%s\"LABEL_%" PRIu64 "\": %" PRIu64, i ? ", " : "{", i, i);
    }
    buf_char(&names, '}');
    buf_char(&numbers, '}');
    notice("the adapter does not name its %" PRIu64 " label%s, so " CONFIG_FILE
           " has LABEL_0 and so on; put the names into its id2label and label2id",
           count, plural(count));
    return buf_ok(&names) && buf_ok(&numbers) &&
           config_set(&following->new, "", LABELS_KEY, names.data) &&
           config_set(&following->new, "", "label2id", numbers.data);
}

/* A decoder finds the end of each text of a batch by the padding. */
static bool set_padding(struct following *following)
{
    uint32_t id = NOT_FOUND;
    if (settings_get(&following->own, PAD_KEY).at ||
        settings_get(&following->trained, PAD_KEY).at ||
        settings_object(&following->own, TEXT_KEY).at)
        return true;
    if (following->folder && !adapter_find_padding(following->merging, following->folder, &id))
        return false;
    if (id == NOT_FOUND) {
        notice("the adapter does not say which token pads a batch; to classify more than one text "
               "at a time, put " PAD_KEY " into " CONFIG_FILE);
        return true;
    }
    notice(PAD_KEY " becomes %" PRIu32 ", as in the adapter's tokenizer", id);
    return set_number(following, "", PAD_KEY, id);
}

/* A loader draws what is missing at random, and so did the training. */
static bool check_pooler(struct merging *merging, const struct patch *head)
{
    const char *pooler = pooler_of(merging->model_type);
    if (!pooler)
        return true;
    VEC_EACH (tensor, &merging->plan.tensors)
        if (ends_with(tensor->name, pooler))
            return true;
    return merging_warn(
        merging, head->position, WARNING_ADAPTER,
        "the head was trained on top of \"%s\", which neither TARGET nor the adapter "
        "has; train again with that among the modules_to_save",
        pooler);
}

static bool follow_head(struct following *following, const struct task *task,
                        const struct patch *head)
{
    if (task->has_labels && !set_labels(following, head->piece.shape[0]))
        return false;
    if (!head->is_new)
        return true;
    return set_class(following, task) &&
           (!task->pools || (set_padding(following) && check_pooler(following->merging, head)));
}

static bool speaks_of_towers(const struct settings *settings)
{
    VEC_EACH (entry, &settings->entries)
        if (matches_any("*vision* *audio* *projector* mm_*", entry->key))
            return true;
    return false;
}

/* A tensor outside the layers, which a loader may rename to the new one. */
static const char *find_lookalike(const struct merging *merging, const struct patch *patch)
{
    for (size_t i = 0; patch->piece.rank > 1 && i < merging->stored_count; i++)
        if (spec_same_shape(merging->named[i].spec, &patch->piece) &&
            !name_is(merging->named[i].name, IN_STACK) &&
            !name_is(merging->named[i].name, HAS_TOKENS))
            return merging->named[i].name;
    return NULL;
}

/* Whether the loader will have a module for a new tensor that is no part of a task's head. */
static bool check_addition(struct following *following, const struct patch *patch)
{
    const char *own = class_in(&following->own), *trained = class_in(&following->trained);
    const char *meant = following->adapter->config.extras.class_name;
    const char *lookalike = find_lookalike(following->merging, patch);
    if (lookalike)
        return merging_warn(following->merging, patch->position, WARNING_ADAPTER,
                            "the adapter adds \"%s\", which may be TARGET's \"%s\" under another "
                            "name; if so, undo the merge and rename the adapter's tensors",
                            patch->name, lookalike);
    bool has_towers = speaks_of_towers(&following->own) || speaks_of_towers(&following->trained);
    if (!own || (has_towers && name_is(patch->name, IS_PROJECTOR)) ||
        (meant && str_eq(own, meant)) || (trained && !str_eq(own, trained)))
        return true;
    return merging_warn(following->merging, patch->position, WARNING_ADAPTER,
                        "the adapter adds modules that a %.100s would ignore, and does not say "
                        "which class has them; write that into " COMPANIONS_FOLDER "/" CONFIG_FILE
                        ", and accept this",
                        own);
}

static bool read_trained(struct following *following)
{
    struct reading_place place = {following->merging->files, following->folder, ""};
    if (!following->folder)
        return true;
    if (!place_read(place, CONFIG_FILE, &following->theirs) ||
        !settings_read(&following->trained, config_span(&following->theirs)))
        return FAIL_IN("beside the adapter");
    /* Such a model has whole towers that TARGET lacks. */
    if (settings_object(&following->trained, TEXT_KEY).at &&
        !settings_object(&following->own, TEXT_KEY).at) {
        settings_free(&following->trained);
        following->trained = (struct settings){0};
    }
    return take_trained_settings(following);
}

static bool follow_modules(struct following *following)
{
    const struct adapter_extras *extras = &following->adapter->config.extras;
    const struct patch *head = NULL;
    size_t added = 0;
    VEC_EACH (patch, &following->adapter->patches) {
        added += patch->is_new;
        if ((patch->is_new || is_resized(following->merging, patch)) && patch->piece.rank == 2 &&
            name_scores_labels(patch->name))
            head = patch;
    }
    if (!added && !head)
        return true;
    if (!read_trained(following))
        return false;
    const struct task *task = task_of(extras->task, extras->class_name);
    task = task ? task : task_of(NULL, class_in(&following->trained));
    task = task ? task : task_of(NULL, class_in(&following->own));
    if (head && task)
        return follow_head(following, task, head);
    VEC_EACH (patch, &following->adapter->patches)
        if (patch->is_new && !check_addition(following, patch))
            return false;
    return true;
}

static bool reshapes(const struct merging *merging, const struct adapter *adapter)
{
    VEC_EACH (patch, &adapter->patches)
        if (patch->is_new || is_resized(merging, patch))
            return true;
    return false;
}

static bool follow(struct following *following)
{
    struct edited_files *files = following->merging->files;
    if (!files_read(files, CONFIG_FILE, &following->old) ||
        !files_read(files, CONFIG_FILE, &following->new))
        return false;
    if (!following->old.data)
        return true;
    return settings_read(&following->own, config_span(&following->old)) &&
           follow_modules(following) && follow_tokens(following) &&
           files_write(files, CONFIG_FILE, &following->new);
}

static void tell_of_lost_head(const struct merging *merging, const struct adapter *adapter)
{
    const char *task = adapter->config.extras.task;
    if (!task_of(task, NULL))
        return;
    VEC_EACH (tensor, &merging->plan.tensors)
        if (name_is(tensor->name, HAS_LABELS) || name_scores_labels(tensor->name))
            return;
    notice("the adapter was trained for %s, but neither it nor TARGET has the head for that", task);
}

bool config_follow_adapter(struct merging *merging, const struct adapter *adapter,
                           const char *folder)
{
    struct following following = {merging, adapter, folder};
    tell_of_lost_head(merging, adapter);
    bool ok = !reshapes(merging, adapter) || follow(&following) || FAIL_IN(CONFIG_FILE);
    settings_free(&following.own);
    settings_free(&following.trained);
    buf_free(&following.old);
    buf_free(&following.new);
    buf_free(&following.theirs);
    return ok || FAIL_AS(ERROR_REQUEST);
}
