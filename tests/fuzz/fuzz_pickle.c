/* The pickle interpreter and all that gives its values a meaning, inside a legacy checkpoint. */
#include "harness.h"

#define ADD(buf, literal) buf_add(buf, literal, sizeof(literal) - 1)

/* An input that is not a whole file gets the rest of one, with 64 elements in the storage "0". */
static void wrap(struct buf *file, const uint8_t *pickle, size_t size)
{
    ADD(file, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\x03.}.");
    buf_add(file, pickle, size);
    ADD(file, "]U\0010a.\x40\0\0\0\0\0\0\0");
    for (int i = 0; i < 512; i++)
        buf_char(file, (char)(i * 7));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf file = {0};
    if (size > 2 && data[2] == 0x8a)
        buf_add(&file, data, size);
    else
        wrap(&file, data, size);
    REQUIRE(buf_ok(&file));
    AUTO_SOURCE struct source *source = open_bytes(file.data, file.length);
    if (source)
        check_reads_agree(source);
    return 0;
}
