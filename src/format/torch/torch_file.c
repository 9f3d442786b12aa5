#include "format/torch/torch_file.h"

#include "base/text.h"
#include "format/torch/cursor.h"
#include "format/torch/torch_tensor.h"

#define KNOWN_RECORDS "data.pkl byteorder version .data/version .data/serialization_id"
enum { LEGACY_VERSION = 1001 };

/* The first mention of a key counts. */
static bool add_storage(struct torch_file *torch, const char *key, struct stored_bytes bytes)
{
    uint32_t earlier;
    if (!map_add(&torch->by_key, key, torch->storages.count, &earlier))
        return false;
    return earlier != NOT_FOUND || VEC_PUSH(&torch->storages, bytes);
}

/* Every record lies in one folder, which is named after the file as it was first saved. */
static size_t folder_length(const struct zip *zip)
{
    const char *first = zip->entries.count ? zip->entries.items[0].name : "";
    return strchr(first, '/') ? strcspn(first, "/") + 1 : 0;
}

static const struct zip_entry *find_record(const struct zip *zip, const char *name)
{
    char path[PATH_MAX];
    int length = (int)folder_length(zip);
    if (!length || !path_format(path, "%.*s%s", length, zip->entries.items[0].name, name))
        return NULL;
    return zip_find(zip, path);
}

static bool check_plain(const struct zip_entry *entry)
{
    return entry->plain ||
           FAIL(EINVAL,
                "its entry %.200s is compressed or encrypted, which torch.save never does; unzip "
                "it, and zip it again with `zip -0 -r`",
                entry->name);
}

static bool read_byte_order(struct torch_file *torch, struct file file)
{
    char order[sizeof "little" + 1] = "";
    const struct zip_entry *entry = find_record(&torch->zip, "byteorder");
    if (!entry)
        return true;
    if (!check_plain(entry) ||
        !file_read(file, order, bytes_within(entry->size, 0, sizeof order - 1), entry->offset))
        return false;
    torch->big_endian = str_eq(order, "big");
    return torch->big_endian || str_eq(order, "little") ||
           FAIL(EINVAL, "its byteorder is neither \"little\" nor \"big\"");
}

/* PyTorch's other notes on the format have a leading dot, as have those of file managers. */
static bool is_bookkeeping(const struct zip_entry *entry)
{
    return !entry->size || *path_name(entry->name) == '.';
}

static bool list_zipped_storages(struct torch_file *torch)
{
    size_t folder = folder_length(&torch->zip);
    VEC_EACH (entry, &torch->zip.entries) {
        bool in_folder = strncmp(entry->name, torch->zip.entries.items[0].name, folder) == 0;
        const char *record = in_folder ? entry->name + folder : "";
        if (starts_with(record, "data/") && !str_eq(record, "data/")) {
            struct stored_bytes bytes = {entry->offset, entry->size};
            bytes.entry = is_bookkeeping(entry) ? NULL : entry->name;
            if (!check_plain(entry) || !add_storage(torch, record + strlen("data/"), bytes))
                return false;
        } else if (!has_word(KNOWN_RECORDS, record) && !is_bookkeeping(entry)) {
            if (!VEC_PUSH(&torch->unused_entries, entry->name))
                return false;
        }
    }
    return true;
}

static bool list_unused_storages(struct torch_file *torch)
{
    VEC_EACH (reference, &torch->heap.persistent) {
        const char *key = torch_storage_key(*reference);
        uint32_t position = key ? map_get(&torch->by_key, key) : NOT_FOUND;
        if (position != NOT_FOUND)
            torch->storages.items[position].entry = NULL;
    }
    VEC_EACH (bytes, &torch->storages)
        if (bytes->entry && !VEC_PUSH(&torch->unused_entries, bytes->entry))
            return false;
    return true;
}

static bool read_zip(struct torch_file *torch, struct file file, uint64_t size)
{
    torch->is_zip = true;
    if (!zip_list(&torch->zip, file, size))
        return false;
    torch->stray = (struct file_range){torch->zip.stray_offset, torch->zip.stray_size};
    const struct zip_entry *found = find_record(&torch->zip, "data.pkl");
    if (!found)
        return FAIL(EINVAL, "it is a zip archive of something else, with no data.pkl");
    if (find_record(&torch->zip, "constants.pkl"))
        return FAIL(EINVAL, "it is a TorchScript program; save its state_dict() with torch.save");
    if (!check_plain(found) || !read_byte_order(torch, file) || !list_zipped_storages(torch))
        return false;
    /* Only the names are still needed, and the pickle can use the room. */
    uint64_t offset = found->offset, end = offset + found->size;
    free(torch->zip.entries.items);
    map_free(&torch->zip.by_name);
    torch->zip = (struct zip){.arena = torch->zip.arena, .is_joined = torch->zip.is_joined};
    torch->root = pickle_read(&torch->heap, file, &offset, end);
    if (!torch->root)
        return false;
    if (!torch->stray.size)
        torch->stray = (struct file_range){offset, end - offset};
    return list_unused_storages(torch);
}

/* Each storage follows the last: a count of elements, whose width only the pickle tells. */
static bool list_legacy_storages(struct torch_file *torch, const struct value *keys,
                                 struct cursor *input)
{
    VEC_EACH (reference, &torch->heap.persistent) {
        struct torch_storage storage;
        if (!torch_is_storage(*reference))
            continue;
        if (!torch_read_storage(*reference, &storage))
            return FAIL_IN("a tensor");
        if (!add_storage(torch, storage.key, (struct stored_bytes){.width = storage.width}))
            return false;
    }
    size_t listed = 0;
    for (; listed < keys->count && cursor_left(input) >= sizeof(uint64_t); listed++) {
        const struct value *key = keys->items[listed];
        uint32_t position =
            key->kind == PICKLED_TEXT ? map_get(&torch->by_key, key->text) : NOT_FOUND;
        uint64_t count, size;
        if (position == NOT_FOUND)
            return FAIL(EINVAL, "it lists a storage that its pickle does not describe");
        struct stored_bytes *bytes = &torch->storages.items[position];
        if (!cursor_number(input, sizeof count, &count))
            return false;
        if (!mul_u64(count, bytes->width, &size))
            return FAIL(EINVAL, "the size of a storage overflows 64 bits");
        bytes->offset = input->at;
        bytes->size = min_u64(size, cursor_left(input));
        input->at += bytes->size;
    }
    /* A file that ends before its last storage is truncated, which its tensors tell. */
    if (listed == keys->count)
        torch->stray = (struct file_range){input->at, cursor_left(input)};
    return true;
}

/* Its bytes are little-endian, whatever machine it describes. */
static bool read_legacy(struct torch_file *torch, struct file file, uint64_t size)
{
    enum { MAGIC, VERSION, MACHINE, ROOT, KEYS, PICKLES };
    struct value *values[PICKLES];
    struct cursor input = {file, 0, size};
    for (size_t i = 0; i < PICKLES; i++)
        if (!(values[i] = pickle_read(&torch->heap, file, &input.at, size)))
            return false;
    if (values[VERSION]->kind != PICKLED_INTEGER || values[VERSION]->integer != LEGACY_VERSION)
        return FAIL(EINVAL, "its format version is unknown");
    if (values[KEYS]->kind != PICKLED_LIST)
        return FAIL(EINVAL, "its list of storages is malformed");
    torch->root = values[ROOT];
    return list_legacy_storages(torch, values[KEYS], &input);
}

bool torch_file_read(struct torch_file *torch, struct file file, uint64_t size)
{
    char first;
    return file_read(file, &first, 1, 0) &&
           (first == 'P' ? read_zip : read_legacy)(torch, file, size);
}

struct stored_bytes torch_file_find(const struct torch_file *torch, const char *key)
{
    uint32_t position = map_get(&torch->by_key, key);
    return position == NOT_FOUND ? (struct stored_bytes){0} : torch->storages.items[position];
}

void torch_file_free(struct torch_file *torch)
{
    pickle_heap_free(&torch->heap);
    free(torch->storages.items);
    free(torch->unused_entries.items);
    map_free(&torch->by_key);
    zip_free(&torch->zip);
}
