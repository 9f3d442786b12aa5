#include "view/npy_header.h"

#include "base/byte_order.h"
#include "base/text.h"
#include "tensor/convert.h"
#include "view/elements.h"

#define MAGIC "\x93NUMPY"
#define MAX_DICT_LENGTH MIB

enum {
    MAGIC_LENGTH = sizeof MAGIC - 1,
    LENGTH_OFFSET = MAGIC_LENGTH + 2,
    DATA_ALIGNMENT = 64,
    GROWTH_DIGITS = 21, /* NumPy leaves room for the first dimension to grow */
};

static const struct {
    const char *code;
    const struct dtype *dtype;
} codes[] = {
    {"b1", &dtypes[DTYPE_BOOL]}, {"i1", &dtypes[DTYPE_I8]},  {"i2", &dtypes[DTYPE_I16]},
    {"i4", &dtypes[DTYPE_I32]},  {"i8", &dtypes[DTYPE_I64]}, {"u1", &dtypes[DTYPE_U8]},
    {"u2", &dtypes[DTYPE_U16]},  {"u4", &dtypes[DTYPE_U32]}, {"u8", &dtypes[DTYPE_U64]},
    {"f2", &dtypes[DTYPE_F16]},  {"f4", &dtypes[DTYPE_F32]}, {"f8", &dtypes[DTYPE_F64]},
    {"c8", &dtypes[DTYPE_C64]},  {"c16", &complex128},
};

static const char *code_of(const struct dtype *dtype)
{
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].dtype == dtype)
            return codes[i].code;
    return NULL;
}

const struct dtype *npy_dtype_for(const struct dtype *dtype)
{
    return code_of(dtype) ? dtype : &dtypes[DTYPE_F32];
}

bool npy_header_write(const struct spec *spec, struct buf *out)
{
    if (!convert_check_decodable(spec->dtype))
        return false;
    if (spec->rank > NPY_MAX_RANK)
        return FAIL(ENOTSUP, "the tensor has %zu dimensions, and NumPy allows %d", spec->rank,
                    NPY_MAX_RANK);
    const struct dtype *dtype = npy_dtype_for(spec->dtype);
    AUTO_BUF struct buf dict = {0};
    buf_printf(&dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               dtype->bits > 8 ? '<' : '|', code_of(dtype));
    size_t room = 0;
    for (size_t i = 0; i < spec->rank; i++) {
        buf_str(&dict, i ? ", " : "");
        size_t start = dict.length;
        buf_u64(&dict, spec->shape[i]);
        if (!i)
            room = GROWTH_DIGITS - (dict.length - start);
    }
    buf_str(&dict, spec->rank == 1 ? ",), }" : "), }");
    buf_fill(&dict, ' ', room);
    buf_fill(&dict, ' ', DATA_ALIGNMENT - (LENGTH_OFFSET + 2 + dict.length + 1) % DATA_ALIGNMENT);
    buf_char(&dict, '\n');
    if (!buf_ok(&dict))
        return false;
    const unsigned char version_and_length[] = {1, 0, (unsigned char)dict.length,
                                                (unsigned char)(dict.length >> 8)};
    buf_str(out, MAGIC);
    buf_add(out, version_and_length, sizeof version_and_length);
    buf_add(out, dict.data, dict.length);
    return buf_ok(out);
}

static bool malformed(void)
{
    return FAIL(EINVAL, "the .npy header is malformed; write the file with numpy.save");
}

static bool take(char **at, const char *word)
{
    *at = (char *)skip_space(*at);
    if (!starts_with(*at, word))
        return false;
    *at += strlen(word);
    return true;
}

/* Ends the string in place. NULL if there is none. */
static const char *take_string(char **at)
{
    if (!take(at, "'") && !take(at, "\""))
        return NULL;
    char *start = *at, *end = strchr(start, start[-1]);
    if (!end)
        return NULL;
    *end = '\0';
    *at = end + 1;
    return start;
}

static bool parse_descr(char **at, struct npy_header *header)
{
    if (take(at, "["))
        return FAIL(EINVAL, "a structured array is no tensor; save one of its fields");
    const char *descr = take_string(at);
    if (!descr)
        return malformed();
    header->big_endian = descr[0] == '>';
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (str_eq(code, codes[i].code)) {
            header->dtype = codes[i].dtype;
            return true;
        }
    }
    if (code[0] == 'O')
        return FAIL(EINVAL, "an object array is a pickle, not a tensor; save an array of numbers");
    AUTO_BUF struct buf shown = {0};
    buf_printable(&shown, descr);
    return buf_ok(&shown) &&
           FAIL(EINVAL, "no tensor has the NumPy dtype '%.20s'; convert it, as with astype('f4')",
                shown.data);
}

static bool parse_order(char **at, struct npy_header *header)
{
    header->fortran_order = take(at, "True");
    return header->fortran_order || take(at, "False") || malformed();
}

static bool parse_shape(char **at, struct npy_header *header)
{
    if (!take(at, "("))
        return malformed();
    for (bool more = true; !take(at, ")"); more = take(at, ",")) {
        if (!more || !is_digit(**at))
            return malformed();
        if (header->rank == NPY_MAX_RANK)
            return FAIL(EINVAL, "the array has more than NumPy's %d dimensions", NPY_MAX_RANK);
        errno = 0;
        header->shape[header->rank++] = strtoull(*at, at, 10);
        if (errno)
            return malformed();
        take(at, "L"); /* as Python 2 wrote it */
    }
    return true;
}

static bool parse_dict(char *text, size_t length, struct npy_header *header)
{
    static const struct {
        const char *key;
        bool (*parse)(char **at, struct npy_header *header);
    } members[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    bool seen[COUNT_OF(members)] = {0};
    size_t found = 0;
    char *at = text;
    if (!take(&at, "{"))
        return malformed();
    for (bool more = true; !take(&at, "}"); more = take(&at, ","), found++) {
        const char *key = more ? take_string(&at) : NULL;
        size_t i = 0;
        while (key && i < COUNT_OF(members) && !str_eq(key, members[i].key))
            i++;
        if (!key || i == COUNT_OF(members) || seen[i] || !take(&at, ":"))
            return malformed();
        seen[i] = true;
        if (!members[i].parse(&at, header))
            return false;
    }
    return (found == COUNT_OF(members) && skip_space(at) == text + length) || malformed();
}

static bool cut_short(const struct byte_reader *input)
{
    return FAIL(IMPORT_INCOMPLETE,
                input->size ? "the file ends inside its .npy header" : "the file is empty");
}

bool npy_header_read(const struct byte_reader *input, struct npy_header *header)
{
    unsigned char start[LENGTH_OFFSET + sizeof(uint32_t)] = {0};
    size_t present = bytes_within(input->size, 0, sizeof start);
    if (present && !input->read(input->context, start, present, 0))
        return false;
    if (memcmp(start, MAGIC, (size_t)min_u64(present, MAGIC_LENGTH)) != 0)
        return FAIL(EINVAL, "this is %s; write one array with numpy.save",
                    memcmp(start, "PK", 2) == 0 ? "a zip archive, as from numpy.savez or torch.save"
                                                : "not a .npy file");
    if (present < sizeof start)
        return cut_short(input);
    unsigned major = start[MAGIC_LENGTH], minor = start[MAGIC_LENGTH + 1];
    if (major < 1 || major > 3 || minor)
        return FAIL(EINVAL, "the .npy format version is %u.%u, not 1.0, 2.0 or 3.0", major, minor);
    size_t length_size = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    uint64_t length = load_little_endian(start + LENGTH_OFFSET, length_size);
    uint64_t dict_offset = LENGTH_OFFSET + length_size;
    if (length > MAX_DICT_LENGTH)
        return FAIL(EINVAL, "the .npy header takes %" PRIu64 " bytes, too many for a tensor",
                    length);
    *header = (struct npy_header){.data_offset = dict_offset + length};
    if (input->size < header->data_offset)
        return cut_short(input);
    AUTO_FREE char *dict = mem_zeroed((size_t)length + 1, 1);
    return dict && input->read(input->context, dict, (size_t)length, dict_offset) &&
           parse_dict(dict, (size_t)length, header);
}
