/* Making the names of modules in a quantisation's settings follow their tensors. */
#pragma once

#include "parts/stacks.h"

struct module_renaming {
    /*
     * Appends what takes the place of a name or a pattern: itself, others, or nothing. It fails
     * with EINVAL, and the rest of a sentence about the entry, if it cannot tell.
     */
    bool (*rename)(void *context, const char *entry, string_list *new, struct arena *arena);
    void *context;
};

/* Edits the files and the metadata of the component with that prefix, and no other byte of them. */
MUST_CHECK bool listed_modules_follow(struct edited_files *files, const struct plan *plan,
                                      const char *prefix, struct module_renaming renaming);

/* A whole part of a name or a regular expression, and what comes behind its dot. */
struct listed_part {
    const char *start, *next;
    size_t digits;        /* if what comes next is one number */
    bool is_some_numbers; /* it is a pattern that tells one number from another */
};
/* False if the entry has no such part with more behind it. */
bool listed_part_find(struct listed_part *part, const char *entry, const char *word);
/* The same for the part that the stack's numbers follow, unless the entry is of another stack. */
bool listed_part_of_stack(struct listed_part *part, const char *entry,
                          const struct layer_stack *stack);
/* The entry with another number behind that part. */
MUST_CHECK bool listed_part_renumber(string_list *new, const char *entry, struct listed_part part,
                                     uint64_t number, struct arena *arena);
