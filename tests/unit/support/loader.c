#include "support/loader.h"

#include <cJSON.h>

#include "support/harness.h"

static void delete_json(cJSON **json)
{
    cJSON_Delete(*json);
}

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static size_t number_at(const cJSON *array, int position)
{
    const cJSON *number = cJSON_GetArrayItem(array, position);
    return number && cJSON_IsNumber(number) ? (size_t)number->valuedouble : SIZE_MAX;
}

static bool is_text(const cJSON *json, const char *text)
{
    return json && cJSON_IsString(json) && str_eq(json->valuestring, text);
}

/* Every shard must have the same. */
static bool load_metadata(const cJSON *metadata, struct snapshot *model)
{
    AUTO_BUF struct buf text = {0};
    for (const cJSON *pair = metadata->child; pair; pair = pair->next) {
        char *value = cJSON_PrintUnformatted(pair);
        buf_printf(&text, "%s\n  \"%s\": %s", text.length ? "," : "{", pair->string, value);
        cJSON_free(value);
    }
    buf_str(&text, "\n}\n");
    struct item *item = snapshot_find(model, "__metadata__.json");
    if (item)
        return same_bytes(&item->bytes, &text);
    buf_add(&snapshot_add(model, "__metadata__.json")->bytes, text.data, text.length);
    return true;
}

/* 0 for a dtype that no scenario has. */
static size_t width_of(const cJSON *dtype)
{
    if (is_text(dtype, "F32"))
        return 4;
    return is_text(dtype, "BF16") ? 2 : is_text(dtype, "U8");
}

static bool load_tensor(const cJSON *entry, const char *data, size_t size, size_t *covered,
                        struct snapshot *model)
{
    const cJSON *offsets = member(entry, "data_offsets");
    size_t begin = number_at(offsets, 0), end = number_at(offsets, 1);
    const cJSON *dtype = member(entry, "dtype");
    size_t count = number_at(member(entry, "shape"), 0), width = width_of(dtype);
    char name[PATH_MAX];
    SUCCEEDS(path_format(name, "%s.bin", entry->string));
    if (snapshot_find(model, name) || begin > end || end > size || !width ||
        count * width != end - begin)
        return false;
    buf_add(&snapshot_add(model, "%s.bin", entry->string)->bytes, data + begin, end - begin);
    buf_printf(&snapshot_add(model, "%s.json", entry->string)->bytes,
               "{\"dtype\": \"%s\", \"shape\": [%zu]}\n", dtype->valuestring, count);
    *covered += end - begin;
    return true;
}

static bool load_file(const char *path, const cJSON *weight_map, struct snapshot *model)
{
    AUTO_BUF struct buf file = {0};
    uint64_t length;
    if (!read_file(path, &file) || file.length < sizeof length)
        return false;
    memcpy(&length, file.data, sizeof length);
    length = le64toh(length);
    if (length > file.length - sizeof length || memchr(file.data + sizeof length, '\0', length))
        return false;
    CLEANUP(delete_json) cJSON *header = cJSON_ParseWithLength(file.data + sizeof length, length);
    size_t start = sizeof length + length, covered = 0;
    for (const cJSON *entry = header ? header->child : NULL; entry; entry = entry->next) {
        bool indexed = !weight_map || is_text(member(weight_map, entry->string), path_name(path));
        if (!(str_eq(entry->string, "__metadata__")
                  ? load_metadata(entry, model)
                  : indexed && load_tensor(entry, file.data + start, file.length - start, &covered,
                                           model)))
            return false;
    }
    return header && start + covered == file.length;
}

static bool load_index(const char *path, struct snapshot *model)
{
    AUTO_BUF struct buf text = {0};
    CLEANUP(delete_json) cJSON *index = read_file(path, &text) ? cJSON_Parse(text.data) : NULL;
    const cJSON *weight_map = member(index, "weight_map");
    size_t total = 0;
    for (const cJSON *row = weight_map ? weight_map->child : NULL; row; row = row->next) {
        char name[PATH_MAX], shard[PATH_MAX];
        SUCCEEDS(path_format(name, "%s.bin", row->string) &&
                 path_sibling(shard, path, row->valuestring));
        if (!snapshot_find(model, name) && !load_file(shard, weight_map, model))
            return false;
        const struct item *tensor = snapshot_find(model, name);
        if (!tensor)
            return false;
        total += tensor->bytes.length;
    }
    return (double)total == cJSON_GetNumberValue(member(member(index, "metadata"), "total_size"));
}

bool load_model(const char *path, struct snapshot *model)
{
    if (ends_with(path, ".gguf"))
        return load_gguf(path, model);
    return ends_with(path, ".json") ? load_index(path, model) : load_file(path, NULL, model);
}

bool load_by_glob(const char *folder, struct snapshot *model)
{
    CLEANUP(listing_free) struct listing listing = {0};
    SUCCEEDS(io_list(folder, &listing));
    VEC_EACH (name, &listing.names) {
        char path[PATH_MAX];
        SUCCEEDS(path_join(path, folder, *name));
        if (**name != '.' && ends_with(*name, ".safetensors") && !load_file(path, NULL, model))
            return false;
    }
    return true;
}
