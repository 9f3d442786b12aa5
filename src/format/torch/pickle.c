#include "format/torch/pickle.h"

#include "format/torch/cursor.h"

#define MEMORY_LIMIT (64 * MIB)
enum { OPCODE_LIMIT = 20000000, SPAN_LIMIT = 500000, MEMO_GAP_LIMIT = 1024 };
enum { SHARED_INTEGERS = 256, NEWEST_PROTOCOL = 5 };

/* Protocols 1 to 5, as Python's pickletools names them. Protocol 0 cannot refer to a storage. */
enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    DUP = '2',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    INT = 'I',
    BININT = 'J',
    BININT1 = 'K',
    LONG = 'L',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    DICT = 'd',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    LIST = 'l',
    OBJ = 'o',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ,
    EXT1,
    EXT2,
    EXT4,
    TUPLE1,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    LONG4,
    SHORT_BINUNICODE,
    BINUNICODE8,
    BINBYTES8,
    EMPTY_SET,
    ADDITEMS,
    FROZENSET,
    NEWOBJ_EX,
    STACK_GLOBAL,
    MEMOIZE,
    FRAME,
    BYTEARRAY8,
};

/* The size of the number that follows an opcode: a value, a length or a place in the memo. */
static const uint8_t operand_sizes[256] = {
    [BINBYTES] = 4,    [SHORT_BINBYTES] = 1, [BINFLOAT] = 8,    [BININT] = 4,
    [BININT1] = 1,     [BININT2] = 2,        [BINSTRING] = 4,   [SHORT_BINSTRING] = 1,
    [BINUNICODE] = 4,  [BINGET] = 1,         [LONG_BINGET] = 4, [BINPUT] = 1,
    [LONG_BINPUT] = 4, [PROTO] = 1,          [EXT1] = 1,        [EXT2] = 2,
    [EXT4] = 4,        [LONG1] = 1,          [LONG4] = 4,       [SHORT_BINUNICODE] = 1,
    [BINUNICODE8] = 8, [BINBYTES8] = 8,      [FRAME] = 8,       [BYTEARRAY8] = 8,
};

struct machine {
    struct pickle_heap *heap;
    struct cursor input;
    value_list stack; /* NULL is a mark */
    value_list memo;  /* NULL is unset */
    struct value *none, *other, *empty_tuple, *bools[2], *integers[SHARED_INTEGERS];
};

static bool charge(struct machine *machine, uint64_t size)
{
    machine->heap->memory += size;
    return machine->heap->memory <= MEMORY_LIMIT ||
           FAIL(EINVAL, "its objects take more memory than the limit of %" PRIu64 " MiB",
                MEMORY_LIMIT / MIB);
}

static bool charge_block(struct machine *machine, uint64_t size)
{
    return charge(machine, div_round_up(size, sizeof(uint64_t)) * sizeof(uint64_t));
}

static void *allocate(struct machine *machine, size_t size)
{
    return charge_block(machine, size) ? arena_alloc(&machine->heap->arena, size) : NULL;
}

static bool add_to(struct machine *machine, value_list *list, struct value *value)
{
    size_t capacity = list->capacity;
    return VEC_PUSH(list, value) &&
           charge(machine, (list->capacity - capacity) * sizeof(struct value *));
}

static struct value *make(struct machine *machine, struct value model)
{
    struct value *value = allocate(machine, sizeof *value);
    if (value)
        *value = model;
    return value;
}

/* For values that never change, of which one copy serves all. */
static struct value *share(struct machine *machine, struct value **slot, struct value model)
{
    if (!*slot)
        *slot = make(machine, model);
    return *slot;
}

static bool push(struct machine *machine, struct value *value)
{
    return value && add_to(machine, &machine->stack, value);
}

static bool push_integer(struct machine *machine, int64_t integer)
{
    struct value model = {PICKLED_INTEGER, .integer = integer};
    return push(machine, integer >= 0 && integer < SHARED_INTEGERS
                             ? share(machine, &machine->integers[integer], model)
                             : make(machine, model));
}

static bool push_bool(struct machine *machine, bool truth)
{
    return push(machine, share(machine, &machine->bools[truth],
                               (struct value){PICKLED_BOOL, .integer = truth}));
}

static bool skip_as_other(struct machine *machine, uint64_t size)
{
    return cursor_skip(&machine->input, size) && push(machine, machine->other);
}

/*
 * Spans have a limit of their own, and past it they are of no use. Charging them would refuse
 * pickles that stfs 0.1.0 opened.
 */
static bool skip_as_span(struct machine *machine, enum value_kind kind, uint64_t size)
{
    if (++machine->heap->spans > SPAN_LIMIT)
        return skip_as_other(machine, size);
    struct file_range *span = arena_alloc(&machine->heap->arena, sizeof *span);
    struct value *value = arena_alloc(&machine->heap->arena, sizeof *value);
    if (!span || !value)
        return false;
    *span = (struct file_range){machine->input.at, size};
    *value = (struct value){(uint8_t)kind, .span = span};
    return cursor_skip(&machine->input, size) && push(machine, value);
}

/* The `count` values on top of the stack, none of them a mark. */
static struct value **peek(struct machine *machine, size_t count)
{
    const value_list *stack = &machine->stack;
    for (size_t i = 1; i <= count; i++) {
        if (i > stack->count || !stack->items[stack->count - i]) {
            error_set(EINVAL, "an opcode lacks its operands");
            return NULL;
        }
    }
    return stack->items + stack->count - count;
}

/* The values stay readable until the next push. */
static struct value **pop(struct machine *machine, size_t count)
{
    struct value **values = peek(machine, count);
    machine->stack.count -= values ? count : 0;
    return values;
}

static struct value **pop_to_mark(struct machine *machine, size_t *count)
{
    value_list *stack = &machine->stack;
    for (*count = 0; stack->count; ++*count)
        if (!stack->items[--stack->count])
            return stack->items + stack->count + 1;
    error_set(EINVAL, "an opcode lacks its mark");
    return NULL;
}

static size_t room_for(size_t count)
{
    size_t room = count != 0;
    while (room < count)
        room *= 2;
    return room;
}

/* Lists and dicts grow, so their room is the next power of two. */
static bool extend(struct machine *machine, struct value *value, struct value *const *items,
                   size_t count)
{
    if (value->kind == PICKLED_DICT && count % 2)
        return FAIL(EINVAL, "a key lacks its value");
    size_t total = value->count + count;
    if (total > room_for(value->count)) {
        bool grows = value->kind == PICKLED_LIST || value->kind == PICKLED_DICT;
        struct value **moved =
            allocate(machine, (grows ? room_for(total) : total) * sizeof(struct value *));
        if (!moved)
            return false;
        for (size_t i = 0; i < value->count; i++)
            moved[i] = value->items[i];
        value->items = moved;
    }
    for (size_t i = 0; i < count; i++)
        value->items[value->count++] = items[i];
    return true;
}

static struct value *collect(struct machine *machine, enum value_kind kind,
                             struct value *const *items, size_t count)
{
    struct value *value = items ? make(machine, (struct value){(uint8_t)kind}) : NULL;
    return value && extend(machine, value, items, count) ? value : NULL;
}

static bool collect_to_mark(struct machine *machine, enum value_kind kind)
{
    size_t count;
    struct value **items = pop_to_mark(machine, &count);
    return push(machine, collect(machine, kind, items, count));
}

/* Adds to the list or dict on top of the stack, or to the object there that acts as one. */
static bool insert(struct machine *machine, enum value_kind kind, struct value *const *items,
                   size_t count)
{
    struct value **target = items ? peek(machine, 1) : NULL;
    if (!target)
        return false;
    if ((*target)->kind == PICKLED_CALL) {
        target = &(*target)->items[kind == PICKLED_LIST ? CALL_LIST : CALL_DICT];
        if ((*target)->kind == PICKLED_NONE)
            *target = make(machine, (struct value){(uint8_t)kind});
        if (!*target)
            return false;
    }
    if ((*target)->kind != kind)
        return FAIL(EINVAL, "items are added to what cannot hold them");
    return extend(machine, *target, items, count);
}

static bool insert_to_mark(struct machine *machine, enum value_kind kind)
{
    size_t count;
    struct value **items = pop_to_mark(machine, &count);
    return insert(machine, kind, items, count);
}

static bool push_call(struct machine *machine, struct value *function, struct value *arguments)
{
    struct value *none = machine->none;
    struct value *items[CALL_ITEMS] = {function, arguments, none, none, none};
    return arguments && push(machine, collect(machine, PICKLED_CALL, items, CALL_ITEMS));
}

static bool reduce(struct machine *machine, size_t operand_count)
{
    struct value **operands = pop(machine, operand_count);
    return operands && push_call(machine, operands[0], operands[1]);
}

static bool instantiate_old_class(struct machine *machine)
{
    size_t count;
    struct value **items = pop_to_mark(machine, &count);
    if (!items)
        return false;
    if (!count)
        return FAIL(EINVAL, "an object lacks its class");
    return push_call(machine, items[0], collect(machine, PICKLED_TUPLE, items + 1, count - 1));
}

static bool build(struct machine *machine)
{
    struct value **operands = peek(machine, 2);
    if (!operands)
        return false;
    if (operands[0]->kind == PICKLED_CALL)
        operands[0]->items[CALL_STATE] = operands[1];
    machine->stack.count--;
    return true;
}

static bool push_persistent(struct machine *machine)
{
    struct value *value = collect(machine, PICKLED_PERSISTENT, pop(machine, 1), 1);
    return push(machine, value) && add_to(machine, &machine->heap->persistent, value);
}

/* A text may be the values of an array, so its offset in the file is kept behind its NUL. */
static bool push_text(struct machine *machine, uint64_t length, enum value_kind kind_if_long)
{
    uint64_t offset = machine->input.at;
    if (length > TEXT_LIMIT)
        return skip_as_span(machine, kind_if_long, length);
    if (!charge_block(machine, length + 1))
        return false;
    char *text = arena_alloc(&machine->heap->arena, (size_t)length + 1 + sizeof offset);
    if (!text || !cursor_read(&machine->input, text, (size_t)length))
        return false;
    text[length] = '\0';
    memcpy(text + length + 1, &offset, sizeof offset);
    return push(machine, make(machine, (struct value){PICKLED_TEXT, .count = (uint32_t)length,
                                                      .text = text}));
}

static bool read_line(struct machine *machine, char line[static TEXT_LIMIT])
{
    for (size_t i = 0; i < TEXT_LIMIT; i++) {
        if (!cursor_read(&machine->input, &line[i], 1))
            return false;
        if (line[i] == '\n') {
            line[i] = '\0';
            machine->heap->opcodes += i; /* each byte takes as long as one */
            return true;
        }
    }
    return FAIL(EINVAL, "a line is longer than the limit of %d bytes", TEXT_LIMIT);
}

static bool push_global(struct machine *machine, const char *module, const char *name)
{
    size_t length = strlen(module) + 1 + strlen(name);
    char *text = allocate(machine, length + 1);
    if (!text)
        return false;
    stpcpy(stpcpy(stpcpy(text, module), "."), name);
    return push(machine, make(machine, (struct value){PICKLED_GLOBAL, .count = (uint32_t)length,
                                                      .text = text}));
}

static bool read_global(struct machine *machine)
{
    char module[TEXT_LIMIT], name[TEXT_LIMIT];
    return read_line(machine, module) && read_line(machine, name) &&
           push_global(machine, module, name);
}

static bool pop_global(struct machine *machine)
{
    struct value **parts = pop(machine, 2);
    if (!parts)
        return false;
    if (parts[0]->kind != PICKLED_TEXT || parts[1]->kind != PICKLED_TEXT)
        return FAIL(EINVAL, "the name of a global is not text");
    return push_global(machine, parts[0]->text, parts[1]->text);
}

static bool read_decimal(struct machine *machine)
{
    char line[TEXT_LIMIT], *end;
    if (!read_line(machine, line))
        return false;
    if (str_eq(line, "00") || str_eq(line, "01"))
        return push_bool(machine, line[1] == '1');
    errno = 0;
    int64_t integer = strtoll(line, &end, 10);
    if (end == line || (*end && !str_eq(end, "L")))
        return FAIL(EINVAL, "an integer is malformed");
    return errno ? push(machine, machine->other) : push_integer(machine, integer);
}

static bool read_long(struct machine *machine, uint64_t size)
{
    uint64_t bits;
    if (size > sizeof bits)
        return skip_as_other(machine, size);
    if (!cursor_number(&machine->input, (size_t)size, &bits))
        return false;
    if (size && size < sizeof bits && bits >> (8 * size - 1))
        bits |= UINT64_MAX << (8 * size);
    return push_integer(machine, (int64_t)bits);
}

static bool remember(struct machine *machine, uint64_t place)
{
    struct value **top = peek(machine, 1);
    if (!top)
        return false;
    /* Picklers number what they store in order. */
    if (place > machine->memo.count + MEMO_GAP_LIMIT)
        return FAIL(EINVAL, "it stores an object far beyond the last one");
    while (machine->memo.count <= place)
        if (!add_to(machine, &machine->memo, NULL))
            return false;
    machine->memo.items[place] = *top;
    return true;
}

static bool recall(struct machine *machine, uint64_t place)
{
    if (place >= machine->memo.count || !machine->memo.items[place])
        return FAIL(EINVAL, "it refers to an object that it never stored");
    return push(machine, machine->memo.items[place]);
}

static bool step(struct machine *machine, enum opcode opcode, uint64_t operand)
{
    size_t count;
    switch (opcode) {
    case PROTO:
        return operand <= NEWEST_PROTOCOL ||
               FAIL(EINVAL, "protocol %" PRIu64 " is unknown", operand);
    case FRAME:
    case STOP:
        return true;
    case MARK:
        return add_to(machine, &machine->stack, NULL);
    case POP:
        return pop(machine, 1) || pop_to_mark(machine, &count);
    case POP_MARK:
        return pop_to_mark(machine, &count);
    case DUP:
        return peek(machine, 1) && push(machine, machine->stack.items[machine->stack.count - 1]);
    case BINPUT:
    case LONG_BINPUT:
        return remember(machine, operand);
    case MEMOIZE:
        return remember(machine, machine->memo.count);
    case BINGET:
    case LONG_BINGET:
        return recall(machine, operand);

    case NONE:
        return push(machine, machine->none);
    case NEWTRUE:
    case NEWFALSE:
        return push_bool(machine, opcode == NEWTRUE);
    case BININT:
    case BININT1:
    case BININT2:
        return push_integer(machine, (int32_t)operand);
    case INT:
    case LONG:
        return read_decimal(machine);
    case LONG1:
    case LONG4:
        return read_long(machine, operand);
    case BINFLOAT:
    case EXT1:
    case EXT2:
    case EXT4:
        return push(machine, machine->other);
    case SHORT_BINBYTES:
    case BINBYTES:
    case BINBYTES8:
    case BYTEARRAY8:
        return skip_as_span(machine, PICKLED_BYTES, operand);
    case SHORT_BINSTRING:
    case BINSTRING:
        return push_text(machine, operand, PICKLED_BYTES);
    case SHORT_BINUNICODE:
    case BINUNICODE:
    case BINUNICODE8:
        return push_text(machine, operand, PICKLED_LONG_TEXT);

    case EMPTY_TUPLE:
        return push(machine, share(machine, &machine->empty_tuple, (struct value){PICKLED_TUPLE}));
    case EMPTY_LIST:
    case EMPTY_SET:
        return push(machine, make(machine, (struct value){PICKLED_LIST}));
    case EMPTY_DICT:
        return push(machine, make(machine, (struct value){PICKLED_DICT}));
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        count = (size_t)opcode - TUPLE1 + 1;
        return push(machine, collect(machine, PICKLED_TUPLE, pop(machine, count), count));
    case TUPLE:
        return collect_to_mark(machine, PICKLED_TUPLE);
    case LIST:
    case FROZENSET:
        return collect_to_mark(machine, PICKLED_LIST);
    case DICT:
        return collect_to_mark(machine, PICKLED_DICT);
    case APPEND:
        return insert(machine, PICKLED_LIST, pop(machine, 1), 1);
    case APPENDS:
    case ADDITEMS:
        return insert_to_mark(machine, PICKLED_LIST);
    case SETITEM:
        return insert(machine, PICKLED_DICT, pop(machine, 2), 2);
    case SETITEMS:
        return insert_to_mark(machine, PICKLED_DICT);

    case GLOBAL:
        return read_global(machine);
    case STACK_GLOBAL:
        return pop_global(machine);
    case REDUCE:
    case NEWOBJ:
        return reduce(machine, 2);
    case NEWOBJ_EX:
        return reduce(machine, 3);
    case OBJ:
        return instantiate_old_class(machine);
    case BUILD:
        return build(machine);
    case BINPERSID:
        return push_persistent(machine);
    }
    return FAIL(EINVAL, "the opcode 0x%02x is none that torch.save writes", (unsigned)opcode);
}

static bool run(struct machine *machine)
{
    machine->none = make(machine, (struct value){PICKLED_NONE});
    machine->other = make(machine, (struct value){PICKLED_OTHER});
    if (!machine->none || !machine->other)
        return false;
    for (uint64_t opcode = 0, operand; opcode != STOP;) {
        if (++machine->heap->opcodes > OPCODE_LIMIT)
            return FAIL(EINVAL, "it has more opcodes than the limit of %d", OPCODE_LIMIT);
        if (!cursor_number(&machine->input, 1, &opcode) ||
            !cursor_number(&machine->input, operand_sizes[opcode], &operand) ||
            !step(machine, (enum opcode)opcode, operand))
            return false;
    }
    return true;
}

struct value *pickle_read(struct pickle_heap *heap, struct file file, uint64_t *offset,
                          uint64_t end)
{
    struct machine machine = {heap, {file, *offset, end}};
    struct value **top = run(&machine) ? pop(&machine, 1) : NULL;
    struct value *result = top ? *top : NULL;
    if (!result)
        error_prefix("its pickle, at byte %" PRIu64, machine.input.at);
    free(machine.stack.items);
    free(machine.memo.items);
    *offset = machine.input.at;
    return result;
}

bool value_bytes(const struct value *value, struct pickled_bytes *bytes)
{
    *bytes = (struct pickled_bytes){0};
    if (str_eq(value_callee(value), "_codecs.encode")) {
        const struct value *encoding = value_argument(value, 1);
        if (!encoding || !value_is_text(encoding, "latin1"))
            return false;
        bytes->as_latin1 = true;
        value = value_argument(value, 0);
    }
    /* Python 2 has one type for texts and bytes. */
    if (value->kind == PICKLED_TEXT) {
        memcpy(&bytes->offset, value->text + value->count + 1, sizeof bytes->offset);
        bytes->size = value->count;
        return true;
    }
    if (value->kind != (bytes->as_latin1 ? PICKLED_LONG_TEXT : PICKLED_BYTES))
        return false;
    bytes->offset = value->span->offset;
    bytes->size = value->span->size;
    return true;
}

void pickle_heap_free(struct pickle_heap *heap)
{
    free(heap->persistent.items);
    arena_free(&heap->arena);
    *heap = (struct pickle_heap){0};
}
