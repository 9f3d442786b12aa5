#include "files.h"

#include "base/hash.h"
#include "review/review.h"

enum { READ_MAX = 6000 };

static uint64_t digest_range(const struct expr *expr, size_t size, uint64_t offset)
{
    /* These have the exact size, so that the sanitizer sees a read that writes too much. */
    AUTO_FREE char *whole = mem_alloc(size);
    AUTO_FREE char *pieces = mem_alloc(size);
    size_t cut = size / 3;
    REQUIRE(whole && pieces);
    if (!expr_read(expr, whole, size, offset)) {
        check_refusal();
        return 0;
    }
    REQUIRE(expr_read(expr, pieces + cut, size - cut, offset + cut));
    REQUIRE(!cut || expr_read(expr, pieces, cut, offset));
    REQUIRE(memcmp(whole, pieces, size) == 0);
    return hash_bytes(whole, size, 0);
}

static uint64_t digest_file(const struct face *face, struct source *source)
{
    AUTO_EXPR struct expr *expr = face_expr(face, source);
    REQUIRE(expr);
    AUTO_HELD struct expr *held = expr_hold(expr);
    uint64_t size = expr_size(expr), digest = size;
    if (size)
        digest += digest_range(expr, bytes_within(size, 0, READ_MAX), 0);
    if (size > READ_MAX)
        digest += digest_range(expr, READ_MAX, size - READ_MAX);
    return digest;
}

uint64_t check_files(struct workspace *ws)
{
    AUTO_ARENA struct arena arena = {0};
    uint64_t digest = 0;
    bool is_small = true;
    workspace_enter_gate(ws);
    TREE_EACH (node, &workspace_draft(ws)->tree) {
        const char *path = node_path(node, &arena);
        REQUIRE(path);
        bool is_file = node->face.kind == FACE_FILE;
        digest += hash_string(path, is_file ? digest_file(&node->face, workspace_source(ws)) : 0);
        is_small &= !node->face.bytes || expr_size(node->face.bytes) < MIB;
    }
    /* A review may read a whole file, and an expression of a few words can have terabytes. */
    if (is_small) {
        AUTO_REVIEW struct review review;
        if (!review_build(&review, ws, review_destination(workspace_setup(ws))))
            check_refusal();
    }
    workspace_leave_gate(ws);
    return digest;
}
