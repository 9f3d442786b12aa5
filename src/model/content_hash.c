#include "model/content_hash.h"

#include <strings.h>

#include "base/text.h"

enum { SHORTEST_DIGEST = 8 }; /* in hexadecimal digits, as of a CRC-32 */

#define WORD_SEPARATORS "._- "

static const char *const hash_words[] = {
    "hash", "checksum", "digest", "crc",    "crc32",  "md5",   "sha",
    "sha1", "sha256",   "sha512", "blake2", "blake3", "xxh64", NULL,
};

/* Any other word may tell of another file, as in ss_sd_model_hash or base_model_sha256. */
static const char *const own_words[] = {
    "model",   "tensor", "tensors", "weight", "weights", "data", "content",
    "payload", "file",   "sshs",    "legacy", "256",     "512",  NULL,
};

static bool is_among(const char *word, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && strncasecmp(word, *words, length) == 0)
            return true;
    return false;
}

static bool names_own_hash(const char *key)
{
    if (starts_with(key, "modelspec.hash_"))
        return true;
    bool names_hash = false;
    while (*key) {
        size_t length = strcspn(key, WORD_SEPARATORS);
        if (is_among(key, length, hash_words))
            names_hash = true;
        else if (length && !is_among(key, length, own_words))
            return false;
        key += length + strspn(key + length, WORD_SEPARATORS);
    }
    return names_hash;
}

/* Writers put "0x" or "sha256:" in front of a digest, and "None" in place of one. */
static bool holds_digest(const char *value)
{
    size_t run = 0;
    for (; *value && run < SHORTEST_DIGEST; value++)
        run = hex_digit(*value) >= 0 ? run + 1 : 0;
    return run == SHORTEST_DIGEST;
}

bool is_content_hash(struct pair entry)
{
    return names_own_hash(entry.key) && holds_digest(entry.value);
}
