#include "cli/suggest.h"

enum { LONGEST_WORD = 32 };

/* Letters to insert, remove, replace or swap. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            uint64_t least = min_u64(min_u64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                     cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = min_u64(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = (size_t)least;
        }
    }
    return cost[a_length][b_length];
}

void suggest(struct suggestion *best, const char *typed, const char *candidate)
{
    size_t typed_length = strlen(typed), length = strlen(candidate);
    if (typed_length > LONGEST_WORD || length > LONGEST_WORD)
        return;
    size_t distance = edit_distance(typed, typed_length, candidate, length);
    if (distance <= (length > 4 ? 2u : 1u) && (!best->word || distance < best->distance))
        *best = (struct suggestion){candidate, distance};
}
