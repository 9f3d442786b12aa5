/* Allocation that records its failure: single blocks, growing arrays and arenas. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "base/error.h"

MUST_CHECK void *mem_alloc(size_t size);
MUST_CHECK void *mem_zeroed(size_t count, size_t size);
MUST_CHECK char *mem_strdup(const char *text);

static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}
#define AUTO_FREE CLEANUP(free_pointee)

/* A growing array; all zeros is an empty one. Free `items`. */
#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }
/* For a local one, whose `items` comes first. */
#define AUTO_VEC CLEANUP(free_pointee)
#define VEC_RESERVE(vec, extra) \
    vec_reserve(&(vec)->items, &(vec)->capacity, (vec)->count + (extra), VEC_ITEM_SIZE(vec))
#define VEC_PUSH(vec, ...) \
    (VEC_RESERVE(vec, 1) && ((vec)->items[(vec)->count++] = (__VA_ARGS__), true))
#define VEC_EACH(item, vec)                                \
    for (__typeof__(*(vec)->items) *(item) = (vec)->items; \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)
#define VEC_SORT(vec, compare) \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), compare) : (void)0)
#define VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

MUST_CHECK bool vec_reserve(void *items, size_t *capacity, size_t needed, size_t item_size);

typedef VEC(const char *) string_list;
MUST_CHECK bool strings_append(string_list *list, const string_list *more);

/* Many small blocks that are freed together; all zeros is an empty one. */
struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
};

MUST_CHECK void *arena_alloc(struct arena *arena, size_t size);
/* Copies `size` bytes and adds a NUL. */
MUST_CHECK void *arena_copy(struct arena *arena, const void *data, size_t size);
MUST_CHECK char *arena_strdup(struct arena *arena, const char *text);
MUST_CHECK char *arena_printf(struct arena *arena, const char *format, ...) PRINTF(2);
MUST_CHECK char *arena_vprintf(struct arena *arena, const char *format, va_list args) VPRINTF(2);
void arena_free(struct arena *arena);
#define AUTO_ARENA CLEANUP(arena_free)
