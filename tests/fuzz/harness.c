#include "harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/json.h"
#include "base/report.h"
#include "base/text.h"

static void ignore_notice(void *context, const char *line)
{
}

static void ignore_progress(void *context, const char *label, uint64_t done, uint64_t total)
{
}

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerInitialize(int *count, char ***arguments) // NOLINT(readability-non-const-parameter)
{
    static const struct reporter silent = {ignore_notice, ignore_progress};
    report_redirect(&silent);
    /* Without these, no stage is added to the user's list. */
    unsetenv("XDG_STATE_HOME");
    unsetenv("HOME");
    return 0;
}

void check_refusal(void)
{
    REQUIRE(last_error()->code && *last_error()->message);
    *last_error() = (struct error){0};
}

static void check_tensor(const struct source *source, const struct tensor *tensor)
{
    uint64_t size;
    char last;
    REQUIRE(source_find(source, tensor->name) == tensor);
    REQUIRE(tensor->spec.dtype->id == DTYPE_UNKNOWN ||
            (spec_size(&tensor->spec, &size) && size == tensor->size));
    REQUIRE(!tensor->size || source_read(source, tensor, &last, 1, tensor->size - 1));
}

struct source *open_bytes(const void *data, size_t size)
{
    /* A file in memory is much faster than one on disk. */
    char path[PATH_MAX];
    AUTO_CLOSE struct file file = {.fd = memfd_create("input", 0), .path = "input"};
    REQUIRE(file.fd >= 0 && file_write(file, data, size, 0));
    snprintf(path, sizeof path, "/proc/self/fd/%d", file.fd);

    *last_error() = (struct error){0};
    struct source *source = source_open(path);
    if (!source) {
        check_refusal();
        return NULL;
    }
    VEC_EACH (tensor, &source->model.tensors)
        check_tensor(source, tensor);
    return source;
}

void check_reads_agree(const struct source *source)
{
    enum { TENSORS_READ = 16 };
    char whole[1024], pieces[sizeof whole];
    for (size_t i = 0; i < source->model.tensors.count && i < TENSORS_READ; i++) {
        const struct tensor *tensor = &source->model.tensors.items[i];
        size_t size = bytes_within(tensor->size, 0, sizeof whole), cut = size / 3;
        REQUIRE(source_read(source, tensor, whole, size, 0));
        REQUIRE(source_read(source, tensor, pieces, cut, 0));
        REQUIRE(source_read(source, tensor, pieces + cut, size - cut, cut));
        REQUIRE(memcmp(whole, pieces, size) == 0);
    }
}

static char folder[] = "/dev/shm/stfs-fuzz-XXXXXX";

static void remove_folder(void)
{
    REQUIRE(io_remove_tree(folder));
}

static void scratch_path(PATH_OUT(path), const char *name)
{
    static bool is_made;
    REQUIRE(is_made || (mkdtemp(folder) && atexit(remove_folder) == 0));
    is_made = true;
    REQUIRE(path_join(path, folder, name));
}

void make_empty_folder(PATH_OUT(path), const char *name)
{
    scratch_path(path, name);
    REQUIRE((!path_exists(path) || io_remove_tree(path)) && io_make_folder(path, 0700));
}

void put_file(PATH_OUT(path), const char *name, const void *data, size_t size)
{
    AUTO_CLOSE struct file file = NO_FILE;
    scratch_path(path, name);
    REQUIRE(file_open(&file, path, O_WRONLY | O_CREAT | O_TRUNC, 0600));
    REQUIRE(file_write(file, data, size, 0));
}

static void add_entry(struct buf *metadata, const char *key, const char *value)
{
    buf_str(metadata, metadata->length ? "," : "");
    buf_json_string(metadata, key);
    buf_char(metadata, ':');
    buf_json_string(metadata, value);
}

static void add_tensor(struct buf *entries, struct buf *data, const char *name, char *words)
{
    uint64_t shape[5], size;
    struct spec spec = {dtype_find(strsep(&words, "\t")), shape};
    const char *filling = strsep(&words, "\t");
    while (words && spec.rank < COUNT_OF(shape) &&
           parse_u64(strsep(&words, "\t"), &shape[spec.rank]))
        spec.rank++;
    if (!spec.dtype || !filling || !spec_size(&spec, &size) || size > 16 * KIB)
        return;
    buf_char(entries, ',');
    buf_json_string(entries, name);
    buf_printf(entries, ":{\"dtype\":\"%s\",\"shape\":", spec.dtype->name);
    buf_shape(entries, &spec, ",");
    buf_printf(entries, ",\"data_offsets\":[%zu,%" PRIu64 "]}", data->length, data->length + size);
    for (uint64_t i = 0; i < size; i++)
        buf_char(data, (char)(*filling ^ (char)(i % 3)));
}

void put_model(PATH_OUT(path), const char *name, const char *sketch, size_t size)
{
    AUTO_BUF struct buf text = {0}, metadata = {0}, entries = {0}, data = {0}, file = {0};
    buf_add(&text, sketch, size);
    REQUIRE(buf_ok(&text));
    for (char *rest = text.data; rest;) {
        char *words = strsep(&rest, "\n");
        const char *first = strsep(&words, "\t");
        const char *key = str_eq(first, "=") ? strsep(&words, "\t") : NULL;
        if (words && key)
            add_entry(&metadata, key, words);
        else if (words)
            add_tensor(&entries, &data, first, words);
    }
    REQUIRE(buf_ok(&metadata) && buf_ok(&entries) && buf_ok(&data));
    uint64_t length;
    buf_fill(&file, '\0', sizeof length);
    buf_printf(&file, "{\"__metadata__\":{%s}%s}", metadata.data, entries.data);
    length = htole64(file.length - sizeof length);
    buf_add(&file, data.data, data.length);
    REQUIRE(buf_ok(&file));
    memcpy(file.data, &length, sizeof length);
    put_file(path, name, file.data, file.length);
}
