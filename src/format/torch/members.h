/* The members of whatever holds tensors in a pickle: dicts, lists, their subclasses and modules. */
#pragma once

#include "base/buf.h"
#include "format/torch/pickle.h"

struct members {
    const struct value *pairs; /* Python 2 gives an OrderedDict a list of [key, value] */
    const struct value *items;
    bool keyed;
    size_t pair_count, count;
};

/* Finds those of a dict, an OrderedDict, a defaultdict or a sequence. */
bool find_plain_members(const struct value *value, struct members *members);
/* Finds those of an object of any class that is also a dict or a list. */
bool find_subclass_members(const struct value *value, struct members *members);

/* `*key` is NULL for a member that goes by its position. */
struct value *member_at(const struct members *members, size_t at, const struct value **key);
void add_member_name(struct buf *name, const struct value *key, size_t position);

/* In the order in which state_dict() lists them. */
enum { MODULE_PARAMETERS, MODULE_BUFFERS, MODULE_CHILDREN, MODULE_PARTS };

struct module {
    struct members parts[MODULE_PARTS];
    struct members unsaved; /* the names of the buffers that state_dict() leaves out */
};

/* The dict of an object's attributes, or NULL. */
const struct value *find_attributes(const struct value *value);
/* Whether these are the attributes of a torch.nn.Module. */
bool find_module(const struct value *attributes, struct module *module);
bool module_saves_buffer(const struct module *module, const struct value *name);
