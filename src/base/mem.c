#include "base/mem.h"

#include <stdalign.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sys.h"

enum { FIRST_CHUNK_SIZE = 512, MAX_CHUNK_SIZE = 16 << 20 };
#define HUGE_PAGE (2 * MIB)

struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
};

static void *checked(void *memory)
{
    if (!memory)
        error_set(ENOMEM, "out of memory");
    return memory;
}

/* Page faults are a third of the time to open a large header. Only a hint, which may fail. */
static void ask_for_huge_pages(char *memory, size_t size)
{
    if (!memory || size < HUGE_PAGE)
        return;
    size_t into_page = (uintptr_t)memory % (size_t)getpagesize();
    madvise(memory - into_page, size + into_page, MADV_HUGEPAGE);
}

void *mem_alloc(size_t size)
{
    void *memory = checked(sys_realloc(NULL, size ? size : 1));
    ask_for_huge_pages(memory, size);
    return memory;
}

void *mem_zeroed(size_t count, size_t size)
{
    return checked(sys_calloc(count ? count : 1, size));
}

char *mem_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = mem_alloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

bool vec_reserve(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return true;
    uint64_t grown = max_u64(max_u64(needed, 4), *capacity + *capacity / 2), size;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    bool fits = mul_u64(grown, item_size, &size) && size <= SIZE_MAX / 2;
    memory = checked(fits ? sys_realloc(memory, (size_t)size) : NULL);
    if (!memory)
        return false;
    ask_for_huge_pages(memory, (size_t)size);
    memcpy(items, &memory, sizeof memory);
    *capacity = (size_t)grown;
    return true;
}

bool strings_append(string_list *list, const string_list *more)
{
    VEC_EACH (text, more)
        if (!VEC_PUSH(list, *text))
            return false;
    return true;
}

static bool add_chunk(struct arena *arena, size_t needed)
{
    size_t usual = FIRST_CHUNK_SIZE;
    if (arena->chunks)
        usual = (size_t)min_u64(arena->chunks->size * 2, MAX_CHUNK_SIZE);
    size_t room = (size_t)max_u64(needed, usual);
    size_t slack = room < HUGE_PAGE ? 0 : HUGE_PAGE;
    struct arena_chunk *chunk = mem_alloc(sizeof *chunk + slack + room);
    if (!chunk)
        return false;
    *chunk = (struct arena_chunk){arena->chunks, usual};
    /* A large chunk starts on a huge page. What lies before that is never touched. */
    char *start = (char *)(chunk + 1);
    if (slack)
        start += -(uintptr_t)start % HUGE_PAGE;
    *arena = (struct arena){chunk, start, room};
    return true;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return checked(NULL);
    size = (size_t)div_round_up(size ? size : 1, alignof(uint64_t)) * alignof(uint64_t);
    if (size > arena->left && !add_chunk(arena, size))
        return NULL;
    void *block = arena->next;
    arena->next += size;
    arena->left -= size;
    return block;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args)
{
    va_list trial;
    va_copy(trial, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, trial) + 1;
    va_end(trial);
    char *text = arena_alloc(arena, size);
    if (text)
        vsnprintf(text, size, format, args);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void arena_free(struct arena *arena)
{
    for (struct arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){0};
}
