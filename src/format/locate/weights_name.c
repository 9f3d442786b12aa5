#include "format/locate/weights_name.h"

#include <stdio.h>

#include "format/locate/shard_set.h"
#include "format/safetensors/header.h"

#define CHECKPOINT_SUFFIX ".bin"

/* In the order in which loaders try them. An adapter goes on top of a model beside it. */
static const struct usual {
    const char *stem;
    bool is_checkpoint;
    bool index_first; /* diffusers tries the index before the file, and transformers after it */
} usuals[] = {
    {"model", false, false},         {"diffusion_pytorch_model", false, true},
    {"pytorch_model", true, false},  {"diffusion_pytorch_model", true, true},
    {"adapter_model", false, false}, {"adapter_model", true, false},
};

static const struct usual *find_usual(const char *stem, size_t length, bool is_checkpoint)
{
    for (const struct usual *usual = usuals; usual < usuals + COUNT_OF(usuals); usual++)
        if (usual->is_checkpoint == is_checkpoint && strlen(usual->stem) == length &&
            starts_with(stem, usual->stem))
            return usual;
    return NULL;
}

/* Takes out the last `word` that is a whole part of the name. */
static bool cut(char *name, const char *word)
{
    size_t length = strlen(word);
    char *last = NULL;
    for (char *at = name; (at = strstr(at, word)); at++)
        if (!at[length] || at[length] == '.')
            last = at;
    if (last)
        memmove(last, last + length, strlen(last + length) + 1);
    return last;
}

bool weights_name_parse(struct weights_name *parsed, const char *name)
{
    *parsed = (struct weights_name){.is_index = ends_with(name, ".json")};
    char *stem = parsed->stem;
    if (strlen(name) > NAME_MAX)
        return false;
    snprintf(stem, sizeof parsed->stem, "%s", name);
    /* Writers have put an index's variant before, between and behind these words. */
    if (parsed->is_index && !(cut(stem, ".json") && cut(stem, ".index")))
        return false;
    if (!parsed->is_index && !ends_with(name, SAFETENSORS_SUFFIX) &&
        !ends_with(name, CHECKPOINT_SUFFIX))
        return false;
    parsed->is_checkpoint = !cut(stem, SAFETENSORS_SUFFIX);
    if (parsed->is_checkpoint && !cut(stem, CHECKPOINT_SUFFIX))
        return false;
    size_t length = strcspn(stem, ".");
    parsed->is_usual = find_usual(stem, length, parsed->is_checkpoint) && !is_numbered_shard(name);
    if (parsed->is_usual && stem[length]) {
        memcpy(parsed->variant, stem + length + 1, strlen(stem + length));
        stem[length] = '\0';
    }
    return true;
}

unsigned weights_name_rank(const struct weights_name *name)
{
    const struct usual *usual = find_usual(name->stem, strlen(name->stem), name->is_checkpoint);
    return 2 * (unsigned)(usual - usuals) + (name->is_index != usual->index_first);
}

static const char *safetensors_stem(const struct weights_name *name)
{
    return name->is_checkpoint && str_eq(name->stem, "pytorch_model") ? "model" : name->stem;
}

bool weights_name_of_file(PATH_OUT(file), const struct weights_name *name, size_t number,
                          size_t count)
{
    if (!path_format(file, "%s%s%s", safetensors_stem(name), *name->variant ? "." : "",
                     name->variant))
        return false;
    if (count > 1 && !path_format(file, "%s-%05zu-of-%05zu", file, number, count))
        return false;
    return path_format(file, "%s" SAFETENSORS_SUFFIX, file);
}

bool weights_name_of_index(PATH_OUT(index), const struct weights_name *name)
{
    return path_format(index, "%s" SAFETENSORS_SUFFIX ".index%s%s.json", safetensors_stem(name),
                       *name->variant ? "." : "", name->variant);
}
