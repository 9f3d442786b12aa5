/*
 * The grammar, which is a part of Python's:
 *
 *   comparison = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum]
 *   sum        = term {("+" | "-") term}
 *   term       = factor {("*" | "/" | "@") factor}
 *   factor     = ("+" | "-") factor | atom ["**" factor]
 *   atom       = NUMBER | NAME | NAME "(" arguments ")" | "(" comparison ")"
 */
#include "calc/syntax.h"

#include <math.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

/* With the functions among the operations, these are all the names of the language. */
static const struct word {
    const char *text;
    struct syntax_node node;
} words[] = {
    {"x", {SYNTAX_X}},
    {"layer", {SYNTAX_LAYER}},
    {"layers", {SYNTAX_LAYERS}},
    {"inf", {SYNTAX_NUMBER, .number = INFINITY}},
    {"nan", {SYNTAX_NUMBER, .number = NAN}},
    {"nan_to_num", {SYNTAX_OPERATION, .operand_count = 1, .operation = OP_NAN_TO_NUM}},
    {"randn", {SYNTAX_RANDN, .operand_count = 1}},
    {"outer", {SYNTAX_OUTER, .operand_count = 2}},
    {"sum", {SYNTAX_REDUCTION, .operand_count = 1, .rule = REDUCE_SUM}},
    {"mean", {SYNTAX_REDUCTION, .operand_count = 1, .rule = REDUCE_MEAN}},
    {"std", {SYNTAX_REDUCTION, .operand_count = 1, .rule = REDUCE_RMS}},
    {"norm", {SYNTAX_REDUCTION, .operand_count = 1, .rule = REDUCE_NORM}},
    {"min", {SYNTAX_REDUCTION, .operand_count = 1, .rule = REDUCE_MIN}},
    {"max", {SYNTAX_REDUCTION, .operand_count = 1, .rule = REDUCE_MAX}},
};

/* What people type from habit. */
static const struct {
    const char *start, *advice;
} habits[] = {
    {"^", "write a power as **"},
    {"&", "multiply two comparisons to ask for both"},
    {"|", "take the maximum of two comparisons to ask for either"},
    {"[", "take a part with --let NAME=TENSOR@SELECTOR"},
    {".T", "take a transpose with --let NAME=TENSOR@T"},
    {".", "write a function as mean(x), and give a tensor a name with --let"},
    {"=", "write only the new value, or == to compare"},
    {"np.", "write functions without np."},
    {"torch.", "write functions without torch."},
    {"None", "write inf or -inf for no limit"},
};

struct parser {
    struct syntax *syntax;
    const string_list *names;
    const char *at; /* never at a space */
    unsigned depth;
};

typedef struct syntax_node *rule(struct parser *parser);
static rule parse_comparison, parse_factor;

void *syntax_blame(const struct syntax *syntax, const char *place)
{
    if (*place)
        error_prefix("the formula, at column %td (\"%.24s\")", place - syntax->text + 1, place);
    else
        error_prefix("the formula, at its end");
    return NULL;
}

#define FAIL_AT(parser, place, ...) \
    (error_set(EINVAL, __VA_ARGS__), syntax_blame((parser)->syntax, place), NULL)

static bool advise_on_habit(const char *place)
{
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (starts_with(place, habits[i].start))
            return !FAIL_HINT("%s", habits[i].advice);
    return false;
}

static void *fail_expecting(const struct parser *parser, const char *what)
{
    error_set(EINVAL, "expected %s", what);
    advise_on_habit(parser->at);
    return syntax_blame(parser->syntax, parser->at);
}

static void advance(struct parser *parser, size_t length)
{
    parser->at = skip_space(parser->at + length);
}

static bool take(struct parser *parser, const char *token)
{
    if (!starts_with(parser->at, token))
        return false;
    advance(parser, strlen(token));
    return true;
}

static struct syntax_node *add_node(struct parser *parser, struct syntax_node node,
                                    const char *place)
{
    struct syntax *syntax = parser->syntax;
    node.place = place;
    syntax->used_kinds |= 1u << node.kind;
    if (node.kind == SYNTAX_PRODUCT || node.kind == SYNTAX_REDUCTION) {
        node.position = syntax->result_count;
        /* A deviation stores its mean too. */
        syntax->result_count += node.rule == REDUCE_RMS ? 2 : 1;
    }
    struct syntax_node *copy = arena_alloc(&syntax->arena, sizeof *copy);
    if (copy)
        *copy = node;
    return copy;
}

static struct syntax_node node_of(enum operation operation)
{
    return (struct syntax_node){SYNTAX_OPERATION, .operation = operation,
                                .operand_count = operation_table[operation].operand_count};
}

static bool find_word(const char *name, struct syntax_node *node)
{
    for (const struct word *word = words; word < words + COUNT_OF(words); word++) {
        *node = word->node;
        if (str_eq(name, word->text))
            return true;
    }
    enum operation operation = operation_named(name);
    if (operation != OPERATIONS)
        *node = node_of(operation);
    return operation != OPERATIONS;
}

static bool take_keyword(struct parser *parser, const char *keyword)
{
    const char *start = parser->at;
    if (take(parser, keyword) && take(parser, "="))
        return true;
    parser->at = start;
    return false;
}

static bool parse_axis(struct parser *parser, struct syntax_node *node)
{
    if (take(parser, "None"))
        return true;
    const char *digits = parser->at + (*parser->at == '-');
    size_t length = strspn(digits, DIGITS);
    if (!length || length > 2 || digits[length] == '.') {
        fail_expecting(parser, "the number of an axis");
        if (node->rule == REDUCE_MIN || node->rule == REDUCE_MAX)
            error_append("minimum and maximum compare two values");
        return false;
    }
    node->has_axis = true;
    node->axis = (int)strtol(parser->at, NULL, 10);
    advance(parser, (size_t)(digits - parser->at) + length);
    return true;
}

static bool parse_reduction_options(struct parser *parser, struct syntax_node *node)
{
    bool has_axis = false, has_keepdims = false;
    while (take(parser, ",")) {
        if (!has_keepdims && take_keyword(parser, "keepdims")) {
            has_keepdims = true;
            if (!(node->keeps_axes = take(parser, "True")) && !take(parser, "False"))
                return fail_expecting(parser, "True or False");
        } else if (!has_axis && (take_keyword(parser, "axis") || !has_keepdims)) {
            has_axis = true;
            if (!parse_axis(parser, node))
                return false;
        } else {
            return fail_expecting(parser, "axis=N or keepdims=True, each at most once");
        }
    }
    return true;
}

static struct syntax_node *parse_call(struct parser *parser, struct syntax_node *node,
                                      const char *name)
{
    size_t count = node->operand_count, given = 0;
    if (!take(parser, "("))
        return FAIL_AT(parser, node->place, "%s is a function, so ( must follow", name);
    do {
        if (!(node->operands[given++] = parse_comparison(parser)))
            return NULL;
    } while (given < count && take(parser, ","));
    if (node->kind == SYNTAX_REDUCTION && !parse_reduction_options(parser, node))
        return NULL;
    if (*parser->at == (given < count ? ')' : ','))
        return FAIL_AT(parser, node->place, "%s takes %zu argument%s", name, count, plural(count));
    return take(parser, ")") ? node : fail_expecting(parser, given < count ? "a comma" : ")");
}

static struct syntax_node *parse_name(struct parser *parser)
{
    const char *place = parser->at;
    size_t length = strspn(place, LETTERS DIGITS);
    const char *name = arena_copy(&parser->syntax->arena, place, length);
    struct syntax_node known, *node;
    if (!name)
        return NULL;
    advance(parser, length);
    if (find_word(name, &known)) {
        node = add_node(parser, known, place);
        return node && node->operand_count ? parse_call(parser, node, name) : node;
    }
    for (size_t i = 0; i < parser->names->count; i++) {
        if (!str_eq(name, parser->names->items[i]))
            continue;
        parser->syntax->used_variables |= (uint64_t)1 << i;
        return add_node(parser, (struct syntax_node){SYNTAX_VARIABLE, .position = i}, place);
    }
    if (*parser->at == '(')
        return FAIL_AT(parser, place, "there is no function %.40s; `stfs calc --help` lists them",
                       name);
    error_set(EINVAL, "%.40s has no value", name);
    if (!advise_on_habit(place))
        error_append("give it one with --let %.40s=VALUE", name);
    return syntax_blame(parser->syntax, place);
}

static struct syntax_node *parse_atom(struct parser *parser)
{
    const char *place = parser->at;
    if (take(parser, "(")) {
        struct syntax_node *inner = parse_comparison(parser);
        return !inner || take(parser, ")") ? inner : fail_expecting(parser, ")");
    }
    if (strspn(place, LETTERS))
        return parse_name(parser);
    if (!is_digit(place[*place == '.']))
        return fail_expecting(parser, "a number, a name or (");
    char *end;
    double number = strtod(place, &end);
    if (place + strspn(place, DIGITS ".eE+-") < end)
        return fail_expecting(parser, "a decimal number");
    advance(parser, (size_t)(end - place));
    return add_node(parser, (struct syntax_node){SYNTAX_NUMBER, .number = number}, place);
}

/* The operator starts at `place`, and has been taken. */
static struct syntax_node *parse_last_operand(struct parser *parser, struct syntax_node node,
                                              const char *place, rule *parse)
{
    const struct syntax_node *last = node.operands[node.operand_count - 1] = parse(parser);
    return last ? add_node(parser, node, place) : NULL;
}

static struct syntax_node *parse_power(struct parser *parser)
{
    const char *place = parser->at;
    if (take(parser, "+"))
        return parse_factor(parser);
    if (take(parser, "-"))
        return parse_last_operand(parser, node_of(OP_NEGATE), place, parse_factor);
    struct syntax_node *base = parse_atom(parser), power = node_of(OP_POWER);
    place = parser->at;
    if (!base || !take(parser, "**"))
        return base;
    power.operands[0] = base;
    return parse_last_operand(parser, power, place, parse_factor);
}

/* Every circle in the grammar leads through here. */
static struct syntax_node *parse_factor(struct parser *parser)
{
    if (parser->depth > FORMULA_DEPTH_MAX)
        return FAIL_AT(parser, parser->at, "it nests over %d deep", FORMULA_DEPTH_MAX);
    parser->depth++;
    struct syntax_node *node = parse_power(parser);
    parser->depth--;
    return node;
}

/* `tokens` ends with NULL, and has the longer before the shorter. */
static bool take_operator(struct parser *parser, const char *const *tokens,
                          struct syntax_node *node)
{
    while (*tokens && !take(parser, *tokens))
        tokens++;
    if (*tokens)
        *node = **tokens == '@' ? (struct syntax_node){SYNTAX_PRODUCT, .operand_count = 2}
                                : node_of(operation_named(*tokens));
    return *tokens;
}

static struct syntax_node *parse_chain(struct parser *parser, const char *const *tokens,
                                       rule *parse, size_t most)
{
    struct syntax_node *left = parse(parser), node;
    for (const char *place = parser->at; left && take_operator(parser, tokens, &node);
         place = parser->at) {
        if (!most--)
            return FAIL_AT(parser, place, "comparisons do not chain; write (a < x) * (x < b)");
        node.operands[0] = left;
        left = parse_last_operand(parser, node, place, parse);
    }
    return left;
}

static struct syntax_node *parse_term(struct parser *parser)
{
    return parse_chain(parser, (const char *[]){"*", "/", "@", NULL}, parse_factor, SIZE_MAX);
}

static struct syntax_node *parse_sum(struct parser *parser)
{
    return parse_chain(parser, (const char *[]){"+", "-", NULL}, parse_term, SIZE_MAX);
}

static struct syntax_node *parse_comparison(struct parser *parser)
{
    return parse_chain(parser, (const char *[]){"<=", "<", ">=", ">", "==", "!=", NULL}, parse_sum,
                       1);
}

bool syntax_parse(struct syntax *syntax, const char *text, const string_list *names)
{
    assert(names->count <= VARIABLES_MAX);
    *syntax = (struct syntax){text};
    size_t length = strlen(text);
    if (length > FORMULA_LENGTH_MAX)
        return FAIL(EINVAL, "the formula has %zu characters, and the limit is %d", length,
                    FORMULA_LENGTH_MAX);
    struct parser parser = {syntax, names, skip_space(text + bom_length(text, length))};
    if (!(syntax->root = parse_comparison(&parser)))
        return false;
    return !*parser.at || fail_expecting(&parser, "an operator");
}

void syntax_free(struct syntax *syntax)
{
    arena_free(&syntax->arena);
}

bool syntax_check_name(const char *name)
{
    struct syntax_node known;
    if (!strspn(name, LETTERS) || name[strspn(name, LETTERS DIGITS)])
        return FAIL(EINVAL, "a NAME is a letter, and then letters, digits and _");
    return !find_word(name, &known) || FAIL(EINVAL, "%s has a meaning of its own", name);
}
