#include "support/models.h"

#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "support/harness.h"
#include "support/seam.h"

enum { ALL_SHARDS, SHARD_COUNT = 3, LARGE_SIZE = 70000 };

static const struct sample {
    char name;
    int shard;
    size_t size;
} samples[] = {{'a', 1, 9000}, {'b', 1, 100}, {'c', 2, 5000}, {'d', 3, 64}};

static const char index_text[] = "{\n"
                                 "  \"metadata\": {\"total_size\": 14164},\n"
                                 "  \"weight_map\": {\n"
                                 "    \"a\": \"1.safetensors\",\n"
                                 "    \"b\": \"1.safetensors\",\n"
                                 "    \"c\": \"2.safetensors\",\n"
                                 "    \"d\": \"3.safetensors\"\n"
                                 "  }\n"
                                 "}\n";

void buf_header(struct buf *file, const char *json, size_t length)
{
    uint64_t prefix = htole64(length);
    buf_add(file, &prefix, sizeof prefix);
    buf_add(file, json, length);
}

static void put(const char *name, const char *bytes, size_t size, bool linked)
{
    char path[PATH_MAX], target[PATH_MAX];
    SUCCEEDS(path_join(path, "m", name) && path_join(target, "../store", name));
    REQUIRE(!linked || symlink(target, path) == 0);
    write_file(path, bytes, size);
    REQUIRE(utimensat(AT_FDCWD, path, (struct timespec[]){{0}, {FIXED_TIME, 0}}, 0) == 0);
}

static void put_tensors(const char *name, int shard, enum model_form form)
{
    AUTO_BUF struct buf json = {0};
    AUTO_BUF struct buf data = {0};
    AUTO_BUF struct buf file = {0};
    /* The escape sends a string through cJSON, whose allocations can fail too. */
    buf_str(&json, "{\"__metadata__\":{\"format\":\"pt\",\"note\":\"x\\ny\"}");
    for (const struct sample *at = samples; at < samples + COUNT_OF(samples); at++) {
        size_t size = form == LARGE_FILE && at->name == 'c' ? LARGE_SIZE : at->size;
        if (shard != ALL_SHARDS && at->shard != shard)
            continue;
        buf_printf(&json, ",\"%c\":{\"dtype\":\"U8\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]}",
                   at->name, size, data.length, data.length + size);
        buf_random(&data, size, (uint64_t)at->name);
    }
    buf_char(&json, '}');
    buf_fill(&json, ' ', -json.length % 8);
    buf_header(&file, json.data, json.length);
    buf_add(&file, data.data, data.length);
    if (form == DAMAGED_FILE || (form == DAMAGED_SHARDS && shard < SHARD_COUNT))
        buf_str(&file, "trailing");
    put(name, file.data, file.length, form == LINKED_SHARDS);
}

static void add_number(struct buf *file, size_t size, uint64_t number)
{
    uint64_t bytes = htole64(number);
    buf_add(file, &bytes, size);
}

static void add_name(struct buf *file, const char *name, uint32_t next)
{
    buf_header(file, name, strlen(name));
    add_number(file, 4, next);
}

static void put_gguf(const char *path, int shard)
{
    enum { U16 = 2, I32 = 5, STRING = 8, I8_TENSOR = 24, ALIGNMENT = 32 };
    static const char *const texts[][2] = {
        {"format", "pt"}, {"note", "x\ny"}, {"stfs.padding", "                                "}};
    AUTO_BUF struct buf file = {0}, records = {0}, data = {0};
    size_t tensors = 0, text_count = shard == ALL_SHARDS ? 3 : shard == 1 ? 2 : 0;
    for (const struct sample *at = samples; at < samples + COUNT_OF(samples); at++) {
        if (shard != ALL_SHARDS && at->shard != shard)
            continue;
        tensors++;
        add_name(&records, (char[]){at->name, '\0'}, 1);
        add_number(&records, 8, at->size);
        add_number(&records, 4, I8_TENSOR);
        add_number(&records, 8, data.length);
        buf_random(&data, at->size, (uint64_t)at->name);
        buf_fill(&data, '\0', -data.length % ALIGNMENT);
    }
    buf_add(&file, "GGUF\3\0\0", 8);
    add_number(&file, 8, tensors);
    add_number(&file, 8, text_count + (shard == ALL_SHARDS ? 0 : 3));
    for (size_t i = 0; i < text_count; i++) {
        add_name(&file, texts[i][0], STRING);
        buf_header(&file, texts[i][1], strlen(texts[i][1]));
    }
    if (shard != ALL_SHARDS) {
        add_name(&file, "split.no", U16);
        add_number(&file, 2, (uint64_t)shard - 1);
        add_name(&file, "split.count", U16);
        add_number(&file, 2, SHARD_COUNT);
        add_name(&file, "split.tensors.count", I32);
        add_number(&file, 4, COUNT_OF(samples));
    }
    buf_add(&file, records.data, records.length);
    buf_fill(&file, '\0', -file.length % ALIGNMENT);
    buf_add(&file, data.data, data.length);
    put(path_name(path), file.data, file.length, false);
}

static void make_gguf(enum model_form form)
{
    char path[PATH_MAX];
    if (form == GGUF_FILE)
        put_gguf(MODEL_GGUF, ALL_SHARDS);
    for (int shard = 1; form == GGUF_SPLIT && shard <= SHARD_COUNT; shard++) {
        SUCCEEDS(path_format(path, MODEL_PART, shard));
        put_gguf(path, shard);
    }
}

const char *model_path(enum model_form form)
{
    if (form >= GGUF_FILE)
        return form == GGUF_FILE ? MODEL_GGUF : "m/m-00001-of-00003.gguf";
    if (form == PIPELINE)
        return "m/model_index.json";
    return form < SHARDS ? MODEL_FILE : MODEL_INDEX;
}

static void make_pipeline(void)
{
    static const char parts[] =
        "{\"unet\": [\"diffusers\", \"A\"], \"vae\": [\"diffusers\", \"B\"]}";
    REQUIRE(rename("m", "unet") == 0 && mkdir("m", 0755) == 0);
    REQUIRE(rename("unet", "m/unet") == 0 && mkdir("m/vae", 0755) == 0);
    put_tensors("vae/model.safetensors", ALL_SHARDS, PIPELINE);
    put(path_name(model_path(PIPELINE)), parts, strlen(parts), false);
}

void make_model(enum model_form form)
{
    static const char *const shards[] = {"1.safetensors", "2.safetensors", "3.safetensors"};
    REQUIRE(mkdir("m", 0755) == 0 && (form != LINKED_SHARDS || mkdir("store", 0755) == 0));
    if (form >= GGUF_FILE) {
        make_gguf(form);
        return;
    }
    if (form < SHARDS) {
        put_tensors(path_name(MODEL_FILE), ALL_SHARDS, form);
        return;
    }
    for (int i = 0; i < SHARD_COUNT; i++)
        put_tensors(shards[i], i + 1, form);
    put(path_name(MODEL_INDEX), index_text, strlen(index_text), form == LINKED_SHARDS);
    put("config.json", "{}\n", 3, false);
    if (form == PIPELINE)
        make_pipeline();
}

void write_pinned_model(const char *path)
{
    static const char header[] =
        "{\"x.w\":{\"dtype\":\"U8\",\"shape\":[40000],\"data_offsets\":[0,40000]},"
        "\"y\":{\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[40000,40002]},"
        "\"z\":{\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[40002,40004]}}";
    AUTO_BUF struct buf model = {0};
    buf_header(&model, header, strlen(header));
    buf_fill(&model, 'o', PINNED_SIZE);
    buf_str(&model, "yyzz");
    write_file(path, model.data, model.length);
    REQUIRE(utimensat(AT_FDCWD, path, (struct timespec[]){{0}, {1700000000, 0}}, 0) == 0);
}
