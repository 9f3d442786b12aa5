#include "support.h"

#include <math.h>

#include "tensor/convert.h"

struct memory {
    const uint8_t *data;
    uint64_t size, bad_byte;
};

static VEC(void *) allocations;
static uint64_t random_state;

uint64_t random_bits(void)
{
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return random_state;
}

double random_signed(void)
{
    return (double)(int64_t)random_bits() * 0x1p-63;
}

void *test_alloc(size_t size)
{
    void *block = mem_zeroed(max_u64(size, 1), 1);
    ck_assert(block && VEC_PUSH(&allocations, block));
    return block;
}

static bool read_memory(void *context, void *data, size_t size, uint64_t offset)
{
    const struct memory *memory = context;
    if (bytes_within(memory->size, offset, size) != size)
        return FAIL(ERANGE, "read past the end");
    if (memory->bad_byte >= offset && memory->bad_byte < offset + size)
        return FAIL(EIO, "bad byte %" PRIu64, memory->bad_byte);
    memcpy(data, memory->data + offset, size);
    return true;
}

struct tensor_reader tensor_of(enum dtype_id id, void *data, const uint64_t *shape, size_t rank)
{
    struct spec *spec = test_alloc(sizeof *spec);
    struct memory *memory = test_alloc(sizeof *memory);
    *spec = (struct spec){&dtypes[id], shape, rank};
    *memory = (struct memory){.data = data, .bad_byte = UINT64_MAX};
    ck_assert(spec_size(spec, &memory->size));
    return (struct tensor_reader){spec, {read_memory, memory, memory->size}};
}

struct tensor_reader vector_of(enum dtype_id id, void *data, uint64_t count)
{
    uint64_t *shape = test_alloc(sizeof *shape);
    *shape = count;
    return tensor_of(id, data, shape, 1);
}

struct tensor_reader rounded_vector(enum dtype_id id, double *values, size_t count)
{
    void *data = test_alloc(count * dtypes[id].bits / 8);
    convert_floats(&dtypes[DTYPE_F64], values, &dtypes[id], data, count);
    decode_f64(&dtypes[id], data, count, values);
    return vector_of(id, data, count);
}

void break_byte(const struct tensor_reader *tensor, uint64_t offset)
{
    struct memory *memory = tensor->bytes.context;
    memory->bad_byte = offset;
}

bool is_close(long double actual, long double expected, double tolerance)
{
    return isinf(expected) ? actual == expected
                           : fabsl(actual - expected) <= tolerance * fabsl(expected);
}

static void set_up(void)
{
    random_state = 0x5DEECE66D1234567;
    convert_use_vectors(true);
}

static void tear_down(void)
{
    while (allocations.count > 0)
        free(allocations.items[--allocations.count]);
}

int main(void)
{
    Suite *suite = suite_create("numeric");
    TCase *tests = tcase_create("all");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_set_timeout(tests, 0);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
