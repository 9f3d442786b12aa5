#include "vfs/gguf_version.h"

#include "base/clock.h"
#include "base/hash.h"
#include "format/gguf/gguf.h"

static void drop_layout(struct gguf_typed *typed)
{
    layout_free(&typed->layout);
    plan_free(&typed->plan);
}

void gguf_version_unref(struct gguf_version *version)
{
    if (!version || atomic_fetch_sub(&version->references, 1) > 1)
        return;
    for (size_t type = 0; type < GGUF_TYPES; type++)
        drop_layout(&version->typed[type]);
    gguf_base_free(&version->base);
    free(version);
}

struct hashed_files {
    struct plan_files files;
    uint64_t hash;
};

/* An edit of a file that the conversion does not read keeps the inodes, and the kernel's cache. */
static bool read_hashed(void *context, const char *name, struct buf *text)
{
    struct hashed_files *hashed = context;
    if (!plan_files_read(&hashed->files, name, text))
        return false;
    if (text->data)
        hashed->hash = hash_bytes(text->data, text->length, hash_string(name, hashed->hash));
    return true;
}

static bool convert(struct gguf_version *version, struct vfs *vfs, struct review *review)
{
    const struct problem *problem = review->plan.problems.items;
    if (review->plan.problems.count)
        return FAIL(EINVAL, "there are problems: %s: %s", problem->path, problem->message);
    AUTO_PLAN struct plan now = {0};
    struct hashed_files hashed = {{&now, &review->companions}, version->number};
    if (!plan_of_companions(&now, vfs->draft) ||
        !gguf_base_build(&version->base, &review->plan, (struct vocab_files){read_hashed, &hashed}))
        return false;
    version->number = hashed.hash;
    return true;
}

static struct gguf_version *build(struct vfs *vfs, struct snapshot *snapshot, uint64_t generation,
                                  uint64_t stamp)
{
    AUTO_GGUF_VERSION struct gguf_version *version = mem_alloc(sizeof *version);
    if (!version)
        return NULL;
    *version = (struct gguf_version){
        1, generation, stamp, snapshot->generation, clock_now(), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!convert(version, vfs, &snapshot->review)) {
        if (last_error()->code != EINVAL ||
            !(version->refusal = arena_strdup(&version->base.model.arena, last_error()->message)))
            return NULL;
        version->number = hash_string(version->refusal, version->number);
    }
    version->references++;
    return version;
}

struct gguf_version *gguf_version_take(struct vfs *vfs, struct snapshot *snapshot)
{
    uint64_t stamp;
    if (!companions_stamp(&snapshot->review.companions, &stamp))
        return NULL;
    pthread_mutex_lock(&snapshot->gguf_lock);
    /* If an edit comes before the companions are read, this generation makes them outdated. */
    workspace_lock_shared(vfs->ws);
    uint64_t generation = vfs->draft->generation;
    workspace_unlock_shared(vfs->ws);
    struct gguf_version *version = snapshot->gguf;
    if (!version || version->generation != generation || version->stamp != stamp) {
        gguf_version_unref(version);
        snapshot->gguf = version = build(vfs, snapshot, generation, stamp);
    }
    if (version)
        version->references++;
    pthread_mutex_unlock(&snapshot->gguf_lock);
    return version;
}

static bool lay_out(struct gguf_version *version, size_t type)
{
    struct gguf_typed *typed = &version->typed[type];
    if (version->refusal)
        return FAIL(EINVAL, "%s", version->refusal);
    if (typed->plan.source)
        return true;
    for (struct gguf_typed *other = version->typed; other < version->typed + GGUF_TYPES; other++)
        if (!other->readers)
            drop_layout(other);
    if (!gguf_lay_out(&typed->plan, &typed->layout, &version->base, &gguf_types[type],
                      GGUF_SUFFIX)) {
        drop_layout(typed);
        return false;
    }
    typed->size = typed->layout.files.items->size;
    return true;
}

bool gguf_version_measure(struct gguf_version *version, size_t type, uint64_t *size)
{
    pthread_mutex_lock(&version->lock);
    bool ok = version->typed[type].size || lay_out(version, type);
    *size = version->typed[type].size;
    pthread_mutex_unlock(&version->lock);
    return ok;
}

struct gguf_typed *gguf_version_open(struct gguf_version *version, size_t type)
{
    pthread_mutex_lock(&version->lock);
    bool ok = lay_out(version, type);
    version->typed[type].readers += ok;
    pthread_mutex_unlock(&version->lock);
    return ok ? &version->typed[type] : NULL;
}

void gguf_version_close(struct gguf_version *version, struct gguf_typed *typed)
{
    pthread_mutex_lock(&version->lock);
    typed->readers--;
    pthread_mutex_unlock(&version->lock);
}
