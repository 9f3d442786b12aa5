/* Reading a header, and its entries as NAME.json. */
#include "base/text.h"
#include "draft/names.h"
#include "format/safetensors/entry.h"
#include "format/source.h"
#include "support/harness.h"
#include "support/models.h"

/* So that the cases can be written with single quotes. */
static struct buf requote(const char *text)
{
    struct buf json = {0};
    for (; *text; text++)
        buf_char(&json, (char)(*text == '\'' ? '"' : *text));
    return json;
}

static bool read_entry_file(struct entry *entry, const char *text, struct arena *arena)
{
    AUTO_BUF struct buf json = requote(text);
    return entry_read_file(entry, json.data, json.length, name_needs_stand_in, arena);
}

START_TEST(entry_file_is_read_as_people_type_it)
{
    static const char *const cases[][2] = {
        {"{'shape':[],'dtype':'F32'}", "{'dtype': 'F32', 'shape': []}\n"},
        {UTF8_BOM "{\r\n\t'dtype': 'bfloat16',\r\n\t'shape': [2,\r\n3]\r\n}\r\n",
         "{'dtype': 'BF16', 'shape': [2, 3]}\n"},
        {"{'dtype':'bf16','shape':[1],'data_offsets':[4,6]}", "{'dtype': 'BF16', 'shape': [1]}\n"},
        {"{'dtype':'U8','shape':[1,2,3,4,5,6,7,8]}",
         "{'dtype': 'U8', 'shape': [1, 2, 3, 4, 5, 6, 7, 8]}\n"},
        {"{'shape':[1,2,3,4,5,6,7,8,9],'dtype':'U8'}",
         "{'dtype': 'U8', 'shape': [1, 2, 3, 4, 5, 6, 7, 8, 9]}\n"},
        {"{'x':{'y':[1.50,'a, b']},'dtype':'U8','name':'w','shape':[0]}",
         "{'dtype': 'U8', 'shape': [0], 'x': {'y': [1.50, 'a, b']}, 'name': 'w'}\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf shown = {0};
        AUTO_BUF struct buf expected = requote(cases[i][1]);
        struct entry entry;
        SUCCEEDS(read_entry_file(&entry, cases[i][0], &arena));
        ck_assert_ptr_null(entry.true_name);
        buf_entry_file(&shown, &entry.spec, NULL);
        ck_assert_str_eq(shown.data, expected.data);
    }
}
END_TEST

START_TEST(entry_file_of_a_stand_in_carries_the_name)
{
    AUTO_ARENA struct arena arena = {0};
    struct entry entry;
    SUCCEEDS(read_entry_file(&entry, "{'dtype':'U8','shape':[],'name':''}", &arena));
    ck_assert_pstr_eq(entry.true_name, "");
    ck_assert_ptr_null(entry.spec.extra);
}
END_TEST

START_TEST(broken_entry_file_names_its_fault)
{
    static const char *const cases[][2] = {
        {"{'dtype':'U8'}", "\"shape\" is missing"},
        {"{'dtype':'U8','dtype':'I8','shape':[]}", "given twice"},
        {"{'dtype':8,'shape':[]}", "dtype: "},
        {"{'dtype':'U8','shape':[-1]}", "shape: "},
        {"{'dtype':'U8','shape':[]} x", "more text"},
        {"\xFF\xFE{'", "UTF-16"},
    };
    AUTO_ARENA struct arena arena = {0};
    struct entry entry;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS_WITH(read_entry_file(&entry, cases[i][0], &arena), cases[i][1]);
}
END_TEST

static struct buf file_with(const char *header, size_t data_size)
{
    AUTO_BUF struct buf json = requote(header);
    struct buf file = {0};
    buf_header(&file, json.data, json.length);
    buf_random(&file, data_size, 1);
    return file;
}

static struct source *open_bytes(const char *bytes, size_t size)
{
    write_file("model", bytes, size);
    return source_open("model");
}

static struct source *open_with(const char *header, size_t data_size)
{
    AUTO_BUF struct buf file = file_with(header, data_size);
    return open_bytes(file.data, file.length);
}

#define BYTES(name, size, begin, end) \
    "'" name "':{'dtype':'U8','shape':[" #size "],'data_offsets':[" #begin "," #end "]}"

static const char sound_header[] = "{'b':{'dtype':'F16','shape':[2,1],'data_offsets':[4,8]},"
                                   "'__metadata__':{'k':'v'},'\\u0061':['I32',[],[0,4]]}  ";

START_TEST(header_gives_tensors_in_its_own_order)
{
    AUTO_SOURCE struct source *source = open_with(sound_header, 8);
    SUCCEEDS(source);
    ck_assert(source->model.tensors.count == 2 && !source->faults.count);
    const struct tensor *b = source->model.tensors.items, *a = b + 1;
    ck_assert_ptr_eq(source_find(source, "a"), a);
    ck_assert_str_eq(spec_label(&b->spec).text, "F16 [2, 1]");
    ck_assert_uint_eq(a->offset, 8 + strlen(sound_header));
    ck_assert(b->offset == a->offset + 4 && b->size == 4);
    ck_assert_pstr_eq(metadata_get(&source->model.metadata, "k"), "v");
}
END_TEST

START_TEST(damage_is_told_apart)
{
    static const struct {
        const char *header;
        size_t data_size;
        enum fault_kind kind;
        const char *words;
    } cases[] = {
        {"{'a':{'dtype':'Q3','shape':[1],'data_offsets':[0,3]}}", 3, FAULT_WARNING, "dtype Q3"},
        {UTF8_BOM "{}", 0, FAULT_REPAIRABLE, "byte order mark"},
        {"{'__metadata__':{'n':1}}", 0, FAULT_REPAIRABLE, "not a string"},
        {"{" BYTES("a", 2, 0, 2) "}", 3, FAULT_REPAIRABLE, "1 trailing byte"},
        {"{" BYTES("a", 2, 1, 3) "}", 3, FAULT_REPAIRABLE, "hole"},
        {"{" BYTES("a", 2, 0, 2) "," BYTES("b", 2, 1, 3) "}", 3, FAULT_REPAIRABLE, "overlap"},
        {"{" BYTES("a", 2, 0, 2) "," BYTES("b", 2, 0, 2) "}", 2, FAULT_REPAIRABLE, "share"},
        {"{" BYTES("a", 9, 0, 9) "}", 4, FAULT_DATA_MISSING, "5 of its"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SOURCE struct source *source = open_with(cases[i].header, cases[i].data_size);
        SUCCEEDS(source);
        ck_assert_uint_eq(source->faults.count, 1);
        const struct fault *fault = source->faults.items;
        ck_assert_msg(fault->kind == cases[i].kind && strstr(fault->message, cases[i].words), "%s",
                      fault->message);
    }
}
END_TEST

START_TEST(header_that_could_be_misread_is_refused)
{
    static const char *const cases[][2] = {
        {"{" BYTES("a", 1, 0, 1) "," BYTES("\\u0061", 1, 1, 2) "}", "duplicate name"},
        {"{" BYTES("a", 3, 0, 2) "}", "takes 3 bytes"},
        {"{" BYTES("a", 2, 2, 0) "}", "no range"},
        {"{" BYTES("a\\u0000", 2, 0, 2) "}", "NUL"},
        {"{'a':['U8',[4294967296,4294967296],[0,0]]}", "overflows"},
        {"{'a':['F4',[3],[0,2]]}", "whole bytes"},
        {"{'a':{'dtype':'U8','shape':[2]}}", "\"data_offsets\" is missing"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS_WITH(open_with(cases[i][0], 2), cases[i][1]);
}
END_TEST

START_TEST(truncated_file_never_passes_for_whole)
{
    AUTO_BUF struct buf file = file_with(sound_header, 8);
    for (size_t size = 0; size < file.length; size++) {
        AUTO_SOURCE struct source *source = open_bytes(file.data, size);
        ck_assert(size < file.length - 8 ? !source
                                         : source && source->fault_counts[FAULT_DATA_MISSING]);
    }
}
END_TEST

START_TEST(mutated_header_never_points_outside_the_file)
{
    static const char alphabet[] = "0123456789\"{}[],:\\ \xFF";
    uint64_t random = 1;
    size_t opened = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUF struct buf file = file_with(sound_header, 8);
        for (uint64_t left = 1 + random_below(&random, 2); left; left--)
            file.data[random_below(&random, file.length)] =
                alphabet[random_below(&random, sizeof alphabet)];
        AUTO_SOURCE struct source *source = open_bytes(file.data, file.length);
        if (!source)
            continue;
        opened++;
        VEC_EACH (tensor, &source->model.tensors)
            REQUIRE(!tensor->size || tensor->offset + tensor->size <= file.length);
    }
    ck_assert_uint_gt(opened, 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, entry_file_is_read_as_people_type_it);
    tcase_add_test(tests, entry_file_of_a_stand_in_carries_the_name);
    tcase_add_test(tests, broken_entry_file_names_its_fault);
    tcase_add_test(tests, header_gives_tensors_in_its_own_order);
    tcase_add_test(tests, damage_is_told_apart);
    tcase_add_test(tests, header_that_could_be_misread_is_refused);
    tcase_add_test(tests, truncated_file_never_passes_for_whole);
    tcase_add_test(tests, mutated_header_never_points_outside_the_file);
}
