#include "format/container.h"

#include "base/path.h"

static const struct container *const containers[] = {
    &gguf_container,
    &safetensors_container,
    &torch_container,
};

const struct container *container_of_head(const char *head, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(containers); i++)
        if (containers[i]->sniff(head, length))
            return containers[i];
    return NULL;
}

const struct container *container_of_name(const char *name)
{
    /* An output may be a folder of such a name, which then exists from the start. */
    if (*name == '/' && ends_with(name, gguf_container.suffix) && path_is_folder(name))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(containers); i++)
        if (containers[i]->suffix && ends_with(name, containers[i]->suffix))
            return containers[i];
    return NULL;
}
