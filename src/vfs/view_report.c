/* .as/report.html. Its size comes from the outline, and only its first read scans the model. */
#include "base/hash.h"
#include "family/translation.h"
#include "report/report.h"
#include "vfs/snapshot.h"

struct report_file {
    struct view_file file;
    struct snapshot *snapshot;
    bool is_pinned;

    struct plan companions;
    struct plan_files files;
    struct model model;
    string_list problems;
    struct report *report;
};

static void close_file(struct view_file *base)
{
    struct report_file *file = (struct report_file *)base;
    report_free(file->report);
    if (file->is_pinned) {
        VEC_EACH (tensor, &file->snapshot->review.plan.tensors)
            expr_unpin(tensor->bytes);
    }
    free(file->problems.items);
    model_free(&file->model);
    plan_free(&file->companions);
    snapshot_unref(file->snapshot);
    free(file);
}

/* A tensor that has a problem is left out, and the page tells of the problem. */
static bool make_model(struct report_file *file, const struct plan *plan)
{
    struct model *model = &file->model;
    model->path = plan->source->path;
    VEC_EACH (tensor, &plan->tensors)
        if (tensor->problem == NOT_FOUND && !model_add(model, planned_tensor(tensor)))
            return false;
    VEC_EACH (pair, &plan->metadata.pairs)
        if (!metadata_put(&model->metadata, *pair))
            return false;
    VEC_EACH (problem, &plan->problems) {
        const char *text = arena_printf(&model->arena, "%s: %s", problem->path, problem->message);
        if (!text || !VEC_PUSH(&file->problems, text))
            return false;
    }
    return strings_append(&model->prefixes, &plan->source->model.prefixes);
}

/* Pinned bytes stay readable through a commit or a discard. */
static bool make_outline(struct vfs *vfs, struct report_file *file)
{
    struct review *review = &file->snapshot->review;
    const struct source *source = review->plan.source;
    VEC_EACH (tensor, &review->plan.tensors)
        expr_pin(tensor->bytes);
    file->is_pinned = true;
    if (!make_model(file, &review->plan) || !plan_of_companions(&file->companions, vfs->draft))
        return false;
    workspace_lock_shared(vfs->ws);
    bool tree = draft_naming(vfs->draft).tree;
    workspace_unlock_shared(vfs->ws);
    file->files = (struct plan_files){&file->companions, &review->companions};
    struct report_input input = {source->path,           source, &file->model,
                                 file->problems,         tree,   .read = plan_files_read,
                                 .context = &file->files};
    file->report = report_begin(&input, 1);
    return file->report;
}

static struct report_file *file_new(struct vfs *vfs)
{
    struct report_file *file = mem_zeroed(1, sizeof *file);
    if (file && !(file->snapshot = snapshot_take(vfs, NO_TEXT))) {
        free(file);
        return NULL;
    }
    return file;
}

static uint64_t version_of(const struct report_file *file)
{
    uint64_t hash = report_hash(file->report);
    return hash_bytes(&hash, sizeof hash, file->snapshot->generation);
}

/* Every use of the path looks it up, so the snapshot keeps the answer until a companion changes. */
static bool describe(struct vfs *vfs, struct report_file *file, struct report_version *found)
{
    struct snapshot *snapshot = file->snapshot;
    uint64_t stamp;
    if (!companions_stamp(&snapshot->review.companions, &stamp))
        return false;
    workspace_lock_shared(vfs->ws);
    uint64_t generation = vfs->draft->generation;
    workspace_unlock_shared(vfs->ws);
    pthread_mutex_lock(&vfs->views.registry_lock);
    *found = snapshot->report;
    pthread_mutex_unlock(&vfs->views.registry_lock);
    if (found->size && found->generation == generation && found->stamp == stamp)
        return true;
    if (!make_outline(vfs, file))
        return false;
    *found = (struct report_version){generation, stamp, version_of(file),
                                     report_size_limit(file->report)};
    pthread_mutex_lock(&vfs->views.registry_lock);
    snapshot->report = *found;
    pthread_mutex_unlock(&vfs->views.registry_lock);
    return true;
}

bool report_view_lookup(struct vfs *vfs, struct vfs_entry *entry)
{
    struct report_version version;
    struct report_file *file = file_new(vfs);
    if (!file)
        return false;
    bool is_described = describe(vfs, file, &version);
    int64_t time = file->snapshot->time;
    close_file(&file->file);
    if (!is_described)
        return false;
    struct view_inode inode = view_inode_for(vfs, VIEW_REPORT, 0, version.number);
    vfs_set_size_and_time(&inode.attributes, version.size, time);
    return view_hand_out(vfs, &inode, entry);
}

static bool render(struct report_file *file, struct buf *page)
{
    size_t size = (size_t)file->file.reader.size;
    if (!report_write(file->report, page))
        return false;
    assert(page->length <= size);
    buf_fill(page, ' ', size - page->length);
    return buf_ok(page);
}

/* The page stays with its inode, since making it again would read the whole model again. */
static bool read_file(void *context, void *data, size_t size, uint64_t offset)
{
    struct report_file *file = context;
    struct view_inode *inode = file->file.inode;
    pthread_mutex_lock(&inode->render_lock);
    bool ok = inode->rendered.length || render(file, &inode->rendered);
    if (ok)
        memcpy(data, inode->rendered.data + offset, size);
    else
        buf_free(&inode->rendered);
    pthread_mutex_unlock(&inode->render_lock);
    return ok;
}

static bool check_version(struct vfs *vfs, const struct report_file *file)
{
    /* Staged files that went before they were pinned cannot be read any more. */
    if (!snapshot_is_current(file->snapshot, vfs->ws))
        return FAIL_CODE(ESTALE);
    if (version_of(file) == file->file.inode->version)
        return true;
    /* A config may have changed in a way that its folder's stamp misses. */
    pthread_mutex_lock(&vfs->views.registry_lock);
    file->snapshot->report.size = 0;
    pthread_mutex_unlock(&vfs->views.registry_lock);
    return FAIL_CODE(ESTALE);
}

struct view_file *report_view_open(struct vfs *vfs, struct view_inode *inode)
{
    struct report_file *file = file_new(vfs);
    if (!file)
        return NULL;
    struct byte_reader reader = {read_file, file, (uint64_t)inode->attributes.st_size};
    file->file = (struct view_file){reader, NULL, close_file, inode};
    if (make_outline(vfs, file) && check_version(vfs, file))
        return &file->file;
    close_file(&file->file);
    return NULL;
}
