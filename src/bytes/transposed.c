/* A row of the result is a column of the input. Here it is called a line. */
#include "bytes/transposed.h"

#include <pthread.h>

#include "bytes/bands.h"
#include "bytes/cells.h"
#include "tensor/transpose.h"

/* A band is this many times what was used of the last, so a look at one place reads little. */
enum { BAND_GROWTH = 16 };

struct transposed {
    struct bytes bytes;
    struct matrix_size matrix;
    uint64_t line_size;

    pthread_mutex_t lock; /* a reader has it while it has the band; inputs' locks come after it */
    uint64_t served;      /* bytes that were read from the last band */
};

/* Where the input has the elements of `count` lines from `first` on, which are of one matrix. */
static struct cells cells_of_lines(const struct transposed *self, uint64_t first, uint64_t count)
{
    struct matrix_size matrix = self->matrix;
    uint64_t column = first % matrix.columns;
    return (struct cells){(first - column) * self->line_size + column * matrix.width,
                          count * matrix.width, matrix.rows,
                          (int64_t)(matrix.columns * matrix.width)};
}

static uint64_t lines_left_in_matrix(const struct transposed *self, uint64_t line)
{
    return self->matrix.columns - line % self->matrix.columns;
}

static bool load_lines(const struct transposed *self, struct band *band, uint64_t first,
                       uint64_t count)
{
    band->count = 0;
    if (!cells_read(self->bytes.inputs[0], cells_of_lines(self, first, count), band->data,
                    (size_t)(count * self->line_size), 0))
        return false;
    band->first = first;
    band->count = count;
    return true;
}

/* Gives the start of a range that begins in the band, and returns how much that was. */
static size_t serve(const struct transposed *self, const struct band *band, char *data, size_t size,
                    uint64_t offset)
{
    size_t width = (size_t)self->matrix.width, pitch = (size_t)band->count * width;
    size_t line = (size_t)(offset / self->line_size - band->first);
    size_t skipped = (size_t)(offset % self->line_size);
    const char *from = band->data + skipped / width * pitch + line * width;
    if (skipped % width || size < width) {
        size_t part = bytes_within(width, skipped % width, size);
        memcpy(data, from + skipped % width, part);
        return part;
    }
    size_t lines = skipped ? 0 : bytes_within(band->count, line, (size_t)(size / self->line_size));
    struct matrix_view view = {from, pitch, bytes_within(self->line_size, skipped, size) / width,
                               lines ? lines : 1};
    transpose_elements(data, view.rows * width, view, width);
    return view.rows * view.columns * width;
}

static bool read_through_band(struct transposed *self, struct band *band, uint64_t capacity,
                              char *data, size_t size, uint64_t offset)
{
    for (size_t part; size; data += part, size -= part, offset += part) {
        uint64_t line = offset / self->line_size;
        if (line < band->first || line - band->first >= band->count) {
            uint64_t wanted = BAND_GROWTH * min_u64(max_u64(self->served, size), capacity);
            uint64_t count =
                min_u64(div_round_up(wanted, self->line_size),
                        min_u64(capacity / self->line_size, lines_left_in_matrix(self, line)));
            self->served = 0;
            if (!load_lines(self, band, line, count))
                return false;
        }
        part = serve(self, band, data, size, offset);
        self->served += part;
    }
    return true;
}

static bool read_with_band(struct transposed *self, char *data, size_t size, uint64_t offset)
{
    struct band *band = band_claim(self);
    if (band) {
        bool ok = read_through_band(self, band, BAND_SIZE, data, size, offset);
        band_return(band, offset + size == (band->first + band->count) * self->line_size);
        return ok;
    }
    uint64_t capacity = max_u64(min_u64(size, BAND_SIZE), self->line_size);
    AUTO_FREE char *own = mem_alloc((size_t)capacity);
    return own && read_through_band(self, &(struct band){own}, capacity, data, size, offset);
}

/* For lines that are too long for a band to hold many. */
static bool read_line_by_line(const struct transposed *self, char *data, size_t size,
                              uint64_t offset)
{
    for (size_t part; size; data += part, size -= part, offset += part) {
        uint64_t skipped = offset % self->line_size;
        part = bytes_within(self->line_size, skipped, size);
        if (!cells_read(self->bytes.inputs[0], cells_of_lines(self, offset / self->line_size, 1),
                        data, part, skipped))
            return false;
    }
    return true;
}

/* For small matrices, of which one read brings many. */
static bool read_whole_matrices(const struct transposed *self, char *data, size_t size,
                                uint64_t offset)
{
    struct matrix_size matrix = self->matrix;
    size_t each = (size_t)(self->line_size * matrix.columns);
    size_t batch = (size_t)min_u64(CELL_BATCH / each, size / each + 2) * each;
    AUTO_FREE char *plain = mem_alloc(2 * batch);
    if (!plain)
        return false;
    char *turned = plain + batch;
    for (size_t part; size; data += part, size -= part, offset += part) {
        size_t skipped = (size_t)(offset % each);
        size_t length = (size_t)min_u64(batch, div_round_up(skipped + size, each) * each);
        if (!bytes_read(self->bytes.inputs[0], plain, length, offset - skipped))
            return false;
        for (size_t at = 0; at < length; at += each) {
            struct matrix_view view = {plain + at, (size_t)(matrix.columns * matrix.width),
                                       (size_t)matrix.rows, (size_t)matrix.columns};
            size_t width = (size_t)matrix.width;
            transpose_elements(turned + at, view.rows * width, view, width);
        }
        part = bytes_within(length, skipped, size);
        memcpy(data, turned + skipped, part);
    }
    return true;
}

static bool read_transposed(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    struct transposed *self = (struct transposed *)bytes;
    if (self->line_size * self->matrix.columns <= CELL_BATCH)
        return read_whole_matrices(self, data, size, offset);
    if (self->line_size > BAND_SIZE / 2)
        return read_line_by_line(self, data, size, offset);
    pthread_mutex_lock(&self->lock);
    bool ok = read_with_band(self, data, size, offset);
    pthread_mutex_unlock(&self->lock);
    return ok;
}

static void describe_transposed(const struct bytes *bytes, struct buf *record)
{
    struct matrix_size matrix = ((const struct transposed *)bytes)->matrix;
    record_number(record, matrix.rows);
    record_number(record, matrix.columns);
    record_number(record, matrix.width);
}

static struct bytes *new_transposed(struct bytes *input, struct matrix_size matrix)
{
    uint64_t line_size, each;
    bytes_seal(input);
    if (matrix.width > sizeof(uint64_t) || matrix.width & (matrix.width - 1) ||
        !mul_u64(matrix.rows, matrix.width, &line_size) ||
        !mul_u64(line_size, matrix.columns, &each) || !each || bytes_size(input) % each) {
        error_set(EINVAL, "the bytes are no matrices of that size");
        return NULL;
    }
    struct transposed *self = (struct transposed *)bytes_new((struct bytes_recipe){
        &transposed_kind, sizeof(struct transposed), bytes_size(input), &input, 1});
    if (!self)
        return NULL;
    self->matrix = matrix;
    self->line_size = line_size;
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return &self->bytes;
}

static struct bytes *restore_transposed(const struct stored_bytes *stored)
{
    struct matrix_size matrix;
    matrix.rows = record_next_number(stored->words);
    matrix.columns = record_next_number(stored->words);
    matrix.width = record_next_number(stored->words);
    if (stored->input_count == 1)
        return new_transposed(stored->inputs[0], matrix);
    error_set(EINVAL, "a malformed transposition");
    return NULL;
}

static void destroy_transposed(struct bytes *bytes)
{
    band_forget(bytes);
}

const struct bytes_kind transposed_kind = {
    "transposed",        read_transposed,    NULL,
    describe_transposed, restore_transposed, destroy_transposed,
};

struct bytes *bytes_transposed(struct bytes *input, struct matrix_size matrix)
{
    if (input->kind != &transposed_kind)
        return new_transposed(input, matrix);
    struct matrix_size before = ((const struct transposed *)input)->matrix;
    bool turns_back = before.rows == matrix.columns && before.columns == matrix.rows &&
                      before.width == matrix.width;
    return turns_back ? bytes_ref(input->inputs[0]) : new_transposed(input, matrix);
}
