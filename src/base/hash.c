#include "base/hash.h"

#include <sys/random.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

uint64_t hash_string(const char *text, uint64_t seed)
{
    return hash_bytes(text, strlen(text), seed);
}

uint64_t random_u64(void)
{
    uint64_t value;
    if (getrandom(&value, sizeof value, GRND_NONBLOCK) == sizeof value)
        return value;
    int64_t now = clock_now();
    return hash_bytes(&now, sizeof now, (uint64_t)getpid());
}
