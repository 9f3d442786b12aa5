#include "format/sniff.h"

#include "base/text.h"
#include "format/torch/checkpoint.h"

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

#define OLD_GGML "a GGML file from before GGUF, which stfs does not read; download the model's GGUF"

enum { TAR_MAGIC_OFFSET = 257 };

static const struct {
    const char *magic;
    size_t length;
    const char *verdict;
} strangers[] = {
    {MAGIC("version https://git-lfs"),
     "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`"},
    {MAGIC("lmgg"), OLD_GGML},
    {MAGIC("fmgg"), OLD_GGML},
    {MAGIC("tjgg"), OLD_GGML},
    {MAGIC("\x93NUMPY"),
     "a NumPy array, not a model; to set a tensor from it, copy it into a mount's .as/npy/"},
    {MAGIC("\x89HDF"), "an HDF5 file, which stfs does not read; load it with h5py or Keras, and "
                       "save its arrays with the safetensors package"},
    {MAGIC("\x1f\x8b\x08"), "compressed with gzip; unpack it first"},
    {MAGIC("\x28\xb5\x2f\xfd"), "compressed with zstd; unpack it first"},
    {MAGIC("\xfd\x37zXZ"), "compressed with xz; unpack it first"},
    {MAGIC("BZh"), "compressed with bzip2; unpack it first"},
    {MAGIC("7z\xbc\xaf"), "a 7z archive; unpack it first"},
    {MAGIC("Rar!"), "a RAR archive; unpack it first"},
    {MAGIC("/annex/objects/"),
     "a git-annex pointer, not the model itself; fetch that with `git annex get`"},
};

static const char *verdict_on(const char *head, size_t length)
{
    const char *text = skip_space(head + bom_length(head, length));
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        if (length >= strangers[i].length &&
            memcmp(head, strangers[i].magic, strangers[i].length) == 0)
            return strangers[i].verdict;
    if (starts_like_pickle(head, length))
        return "a pickle, but not one that PyTorch's torch.save wrote; if you trust it, load it in "
               "Python and save its arrays again with torch.save or the safetensors package";
    if (starts_with(head + TAR_MAGIC_OFFSET, "ustar"))
        return "a tar archive; unpack it, or if PyTorch 0.1 wrote it, save it again with a newer "
               "one";
    if (!length)
        return "empty; the download or copy may have failed, so do it again";
    if (*text == '<' && (strcasestr(text, "html") || strcasestr(text, "<?xml")))
        return "a web page (HTML), perhaps a login or error page saved in place of the model; "
               "log in or accept the model's licence, and download it again";
    if (looks_like_utf16(head, length))
        return "UTF-16 text; if it is an index, save it as UTF-8";
    if (!*head && memcmp(head, head + 1, length - 1) == 0)
        return "blank where its header should be (zero bytes); the download may be unfinished, so "
               "let it end or do it again";
    if (length <= 8)
        return "too short to hold a safetensors header; download it again";
    return "not a model: it starts with neither a safetensors header nor an index; name a "
           "safetensors or GGUF file, a PyTorch checkpoint or a model's folder";
}

bool sniff(struct file file, const struct container **container)
{
    char head[512] = "";
    size_t length;
    if (!file_read_some(file, head, sizeof head - 1, 0, &length))
        return false;
    const char *text = skip_space(head + bom_length(head, length));
    bool is_text = strlen(head) == length;
    *container = container_of_head(head, length);
    if (*container || (is_text && (*text == '{' || starts_with(text, "<<<<<<<"))))
        return true;
    return FAIL(EINVAL, "%s is %s", file.path, verdict_on(head, length));
}

bool sniff_checkpoint(const char *path)
{
    AUTO_CLOSE struct file file = NO_FILE;
    struct stat status;
    const struct container *container;
    return file_open_regular(&file, path, &status) && sniff(file, &container) &&
           container == &torch_container;
}

const char *sniff_folder(const struct listing *listing)
{
    static const struct {
        const char *endings[9], *verdict;
    } signs[] = {
        {{"data.pkl"},
         "it is an unzipped PyTorch checkpoint; name the file that it came from, or "
         "zip this folder again with `zip -0 -r model.pt FOLDER`"},
        {{".distcp"},
         "it is a distributed checkpoint; join it with `python -m "
         "torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER model.pt`"},
        {{"snapshots"},
         "it is a repository of the Hugging Face cache; name a folder in snapshots/"},
        {{".incomplete", ".part", ".crdownload"},
         "it holds an unfinished download; let that end, or do it again"},
        {{".onnx", ".h5", ".keras", ".msgpack", ".npz", ".pb", ".tflite"},
         "it holds weights in a format that stfs does not read; download or export the model as "
         "safetensors instead"},
        {{".zip", ".tar", ".gz", ".zst"}, "it holds an archive; unpack that first"},
        {{"__metadata__.json"}, "it is an unpacked model; make a file of it with `stfs pack`"},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        for (const char *const *ending = signs[i].endings; *ending; ending++)
            VEC_EACH (name, &listing->names)
                if (ends_with(*name, *ending))
                    return signs[i].verdict;
    if (!listing->names.count)
        return "it is empty, and nothing is mounted on it; name a model's file or folder";
    return "no *.safetensors file, no *.gguf, no index and no checkpoint; if the weights have "
           "another ending, "
           "name their file";
}
