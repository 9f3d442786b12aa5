#include "format/gguf/gguf.h"

#include "base/path.h"

/* The two kinds of loader know the same tensors by other names, and with their rows reordered. */
bool gguf_check_output(const struct source *source, const char *output)
{
    const struct container *named = output ? container_of_name(output) : NULL;
    if (!named || named->is_gguf == source_is_gguf(source))
        return true;
    if (source_is_gguf(source))
        return REFUSE("a GGUF model cannot be saved as %s; name a .gguf file or a folder, or get "
                      "the transformers model with `stfs convert SOURCE DIR -o dequantize`",
                      path_name(output));
    return REFUSE("a commit does not turn a model into GGUF; write %s with `stfs convert`, which "
                  "takes a mountpoint too",
                  path_name(output));
}
