/* Each kernel request, translated into a call on the vfs. */
#include "fuse/internal.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/report.h"

/* Only the kernel and stfs change anything, and stfs says when it does. */
#define CACHE_SECONDS 86400.0
/* From this size on, a second copy in the page cache costs more than it gives. */
#define DIRECT_IO_FROM (4 * MIB)

/* Makes this thread work for the request's caller, who owns its step and can cancel its waits. */
static struct session *begin_request(fuse_req_t request)
{
    work_set_caller(fuse_req_ctx(request)->pid);
    return fuse_req_userdata(request);
}

/* For a request that comes only once and that nobody waits for, so nothing may cancel it. */
static struct session *begin_without_caller(fuse_req_t request)
{
    work_set_caller(0);
    return fuse_req_userdata(request);
}

static struct handle *handle_of(const struct fuse_file_info *file)
{
    return (struct handle *)(uintptr_t)file->fh;
}

/* The caller gets only a number, so a cause that says more goes to the log, once in a row. */
static int failure_code(void)
{
    static atomic_uint_least64_t last_logged;
    const struct error *error = last_error();
    uint64_t hash = hash_string(error->message, 0);
    if (!str_eq(error->message, strerror(error->code)) &&
        atomic_exchange(&last_logged, hash) != hash)
        notice_last_error();
    /* ENOSYS would make the kernel stop asking altogether. */
    return error->code > 0 && error->code != ENOSYS ? error->code : EIO;
}

static void reply_failure(fuse_req_t request)
{
    fuse_reply_err(request, failure_code());
}

static void reply_outcome(fuse_req_t request, bool succeeded)
{
    fuse_reply_err(request, succeeded ? 0 : failure_code());
}

static void reply_changes(fuse_req_t request, bool succeeded, const struct vfs_changes *changes)
{
    notify_then_reply(fuse_req_userdata(request), *changes, request,
                      succeeded ? 0 : failure_code());
}

/* For a handle that the kernel never got. */
static void drop_handle(struct vfs *vfs, struct handle *handle)
{
    work_set_caller(0);
    vfs_release(vfs, handle, &(struct vfs_changes){0});
}

static struct fuse_entry_param to_param(const struct vfs_entry *entry)
{
    return (struct fuse_entry_param){.ino = entry->id,
                                     .attr = entry->attributes,
                                     .attr_timeout = entry->volatile_attributes ? 0 : CACHE_SECONDS,
                                     .entry_timeout = entry->volatile_name ? 0 : CACHE_SECONDS};
}

static void reply_entry(fuse_req_t request, bool succeeded, const struct vfs_entry *entry)
{
    const struct session *session = fuse_req_userdata(request);
    if (!succeeded) {
        reply_failure(request);
        return;
    }
    struct fuse_entry_param param = to_param(entry);
    if (fuse_reply_entry(request, &param) != 0)
        vfs_forget(session->vfs, entry->id, 1);
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
    struct session *session = context;
    connection->want |= connection->capable & FUSE_CAP_SPLICE_WRITE;
    /* AUTO_INVAL_DATA would drop a file's cached pages after each of its own writes. */
    connection->want &= ~(unsigned)(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA |
                                    FUSE_CAP_SPLICE_READ | FUSE_CAP_HANDLE_KILLPRIV);
    connection->max_write = VFS_BLOCK_SIZE;
    connection->max_read = (unsigned)session->options.max_read;

    if (session->options.on_ready)
        session->options.on_ready(session->options.context);
}

static void on_lookup(fuse_req_t request, fuse_ino_t folder, const char *name)
{
    struct session *session = begin_request(request);
    struct vfs_entry entry;
    reply_entry(request, vfs_lookup(session->vfs, folder, name, &entry), &entry);
    linger(session);
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
    struct session *session = begin_without_caller(request);
    vfs_forget(session->vfs, id, lookups);
    fuse_reply_none(request);
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    struct vfs_entry entry;
    if (vfs_get_attributes(session->vfs, id, &entry))
        fuse_reply_attr(request, &entry.attributes, to_param(&entry).attr_timeout);
    else
        reply_failure(request);
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *wanted, int to_set,
                       struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    unsigned which = (to_set & FUSE_SET_ATTR_MODE ? VFS_SET_MODE : 0) |
                     (to_set & FUSE_SET_ATTR_SIZE ? VFS_SET_SIZE : 0) |
                     (to_set & FUSE_SET_ATTR_MTIME ? VFS_SET_MTIME : 0);
    if (to_set & FUSE_SET_ATTR_MTIME_NOW) {
        wanted->st_mtim = time_to_spec(clock_now());
        which |= to_set & FUSE_SET_ATTR_SIZE ? 0 : VFS_TOUCH;
    }
    if (vfs_set_attributes(session->vfs, id, wanted, which))
        on_getattr(request, id, file);
    else
        reply_failure(request);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
    struct session *session = begin_request(request);
    char target[PATH_MAX];
    if (vfs_read_link(session->vfs, id, target))
        fuse_reply_readlink(request, target);
    else
        reply_failure(request);
}

static void on_mknod(fuse_req_t request, fuse_ino_t folder, const char *name, mode_t mode,
                     dev_t device)
{
    struct session *session = begin_request(request);
    struct vfs_entry entry;
    reply_entry(request, vfs_make(session->vfs, folder, name, mode, NULL, &entry), &entry);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t folder, const char *name, mode_t mode)
{
    on_mknod(request, folder, name, S_IFDIR | mode, 0);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t folder, const char *name)
{
    struct session *session = begin_request(request);
    struct vfs_entry entry;
    reply_entry(request, vfs_make(session->vfs, folder, name, 0, target, &entry), &entry);
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t folder, const char *name)
{
    fuse_reply_err(request, EPERM);
}

static void on_remove(fuse_req_t request, fuse_ino_t folder, const char *name)
{
    struct session *session = begin_request(request);
    reply_outcome(request, vfs_remove(session->vfs, folder, name));
    linger(session);
}

static void on_rename(fuse_req_t request, fuse_ino_t folder, const char *name,
                      fuse_ino_t new_folder, const char *new_name, unsigned flags)
{
    struct session *session = begin_request(request);
    struct vfs_changes changes = {0};
    if (flags & ~(unsigned)RENAME_NOREPLACE) {
        fuse_reply_err(request, EINVAL);
    } else {
        bool renamed =
            vfs_rename(session->vfs, folder, name, new_folder, new_name, !flags, &changes);
        reply_changes(request, renamed, &changes);
    }
    linger(session);
}

static bool bypasses_cache(struct session *session, struct handle *handle, uint64_t size)
{
    enum cache_policy cache = session->options.cache;
    if (!session->direct_io_can_map || cache == CACHE_ALWAYS)
        return false;
    if (cache == CACHE_NEVER)
        return true;
    if (size < DIRECT_IO_FROM)
        return false;
    return handle->writing || !vfs_wants_page_cache(session->vfs, handle, size);
}

static void describe_handle(struct session *session, struct handle *handle, uint64_t size,
                            struct fuse_file_info *file)
{
    file->fh = (uintptr_t)handle;
    file->direct_io = bypasses_cache(session, handle, size);
    /* Where stfs itself changes bytes, it gives them a new inode or tells the kernel. */
    file->keep_cache = true;
}

static void reply_open(fuse_req_t request, struct session *session, vfs_id id,
                       struct fuse_file_info *file)
{
    struct handle *handle = handle_of(file);
    int whole_file = vfs_whole_file(handle), backing = 0;
    if (whole_file >= 0 && !passthrough_open(session, id, whole_file, &backing)) {
        reply_failure(request);
        drop_handle(session->vfs, handle);
        return;
    }
    compat_pass_through(backing);
    if (fuse_reply_open(request, file) == 0)
        return;
    if (whole_file >= 0)
        passthrough_close(session, id);
    drop_handle(session->vfs, handle);
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    uint64_t size = 0;
    struct handle *handle = vfs_open(session->vfs, id, file->flags, &size);
    if (handle) {
        describe_handle(session, handle, size, file);
        reply_open(request, session, id, file);
    } else {
        reply_failure(request);
    }
    linger(session);
}

static void on_create(fuse_req_t request, fuse_ino_t folder, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    struct vfs_entry entry;
    struct handle *handle = vfs_create(session->vfs, folder, name, mode, file->flags, &entry);
    if (!handle) {
        reply_failure(request);
        return;
    }
    describe_handle(session, handle, 0, file);
    struct fuse_entry_param param = to_param(&entry);
    if (fuse_reply_create(request, &param, file) != 0) {
        drop_handle(session->vfs, handle);
        vfs_forget(session->vfs, entry.id, 1);
    }
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    struct read_sink sink = {.take_range = splice_take_range};
    if (!vfs_read(session->vfs, handle_of(file), (uint64_t)offset, size, &sink)) {
        splice_cancel();
        reply_failure(request);
    } else if (sink.taken) {
        splice_reply(request, sink.size);
    } else {
        fuse_reply_buf(request, sink.bytes, sink.size);
    }
    sink_free(&sink);
    linger(session);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    /* Pages that the kernel writes back were accepted long ago, perhaps from someone else. */
    if (file->writepage)
        work_set_caller(0);
    /* After a direct write the kernel asks for no sync, but leaves that to the daemon. */
    unsigned how = file->writepage ? VFS_FROM_MAPPING : 0;
    how |= file->flags & O_DSYNC ? VFS_SYNCHRONOUS : 0;
    if (vfs_write(session->vfs, handle_of(file), data, size, (uint64_t)offset, how))
        fuse_reply_write(request, size);
    else
        reply_failure(request);
    linger(session);
}

/* After EOPNOTSUPP, the kernel copies by reading and writing. */
static void on_copy_file_range(fuse_req_t request, fuse_ino_t from_id, off_t from_offset,
                               struct fuse_file_info *from, fuse_ino_t to_id, off_t to_offset,
                               struct fuse_file_info *to, size_t wanted, int flags)
{
    struct session *session = begin_request(request);
    /* The reply has 32 bits for the size. */
    uint64_t size = min_u64(wanted, 2048 * MIB);
    if (vfs_copy(session->vfs, handle_of(from), (uint64_t)from_offset, handle_of(to),
                 (uint64_t)to_offset, &size))
        fuse_reply_write(request, (size_t)size);
    else
        reply_failure(request);
}

static void on_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t size,
                         struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    if (mode & ~FALLOC_FL_KEEP_SIZE)
        fuse_reply_err(request, EOPNOTSUPP);
    else
        reply_outcome(request, vfs_allocate(session->vfs, handle_of(file), (uint64_t)offset,
                                            (uint64_t)size, mode));
}

static void on_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    struct vfs_changes changes = {0};
    reply_changes(request, vfs_flush(session->vfs, handle_of(file), &changes), &changes);
    linger(session);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    struct session *session = begin_without_caller(request);
    struct vfs_changes changes = {0};
    if (vfs_whole_file(handle_of(file)) >= 0)
        passthrough_close(session, id);
    vfs_release(session->vfs, handle_of(file), &changes);
    reply_changes(request, true, &changes);
    linger(session);
}

static void on_fsync(fuse_req_t request, fuse_ino_t id, int data_only, struct fuse_file_info *file)
{
    struct session *session = begin_request(request);
    struct vfs_changes changes = {0};
    reply_changes(request, vfs_sync(session->vfs, id, &changes), &changes);
}

struct listing_reply {
    fuse_req_t request;
    bool plus;
    char *data;
    size_t size, used;
};

static bool add_entry(void *context, const char *name, const struct vfs_entry *entry,
                      uint64_t next_cookie)
{
    struct listing_reply *reply = context;
    struct fuse_entry_param param = to_param(entry);
    char *at = reply->data + reply->used;
    size_t room = reply->size - reply->used;
    size_t needed =
        reply->plus
            ? fuse_add_direntry_plus(reply->request, at, room, name, &param, (off_t)next_cookie)
            : fuse_add_direntry(reply->request, at, room, name, &param.attr, (off_t)next_cookie);
    if (needed > room)
        return false;
    reply->used += needed;
    return true;
}

static void list_folder(fuse_req_t request, fuse_ino_t id, size_t size, off_t cookie, bool plus)
{
    struct session *session = begin_request(request);
    struct listing_reply reply = {request, plus, mem_alloc(size), size, 0};
    bool listed =
        reply.data && vfs_list(session->vfs, id, (uint64_t)cookie, plus, add_entry, &reply);
    /* Entries that are in the reply count as lookups, so they go out even after a failure. */
    if (listed || reply.used)
        fuse_reply_buf(request, reply.data, reply.used);
    else
        reply_failure(request);
    free(reply.data);
    linger(session);
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t cookie,
                       struct fuse_file_info *file)
{
    list_folder(request, id, size, cookie, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t cookie,
                           struct fuse_file_info *file)
{
    list_folder(request, id, size, cookie, true);
}

static void on_statfs(fuse_req_t request, fuse_ino_t id)
{
    struct session *session = begin_request(request);
    struct statvfs status;
    vfs_statfs(session->vfs, &status);
    fuse_reply_statfs(request, &status);
}

/* No extended attributes: left out, the kernel asks once; refused, it would ask at every write. */
const struct fuse_lowlevel_ops operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_remove,
    .rmdir = on_remove,
    .rename = on_rename,
    .open = on_open,
    .create = on_create,
    .read = on_read,
    .write = on_write,
    .copy_file_range = on_copy_file_range,
    .fallocate = on_fallocate,
    .flush = on_flush,
    .release = on_release,
    .fsync = on_fsync,
    .fsyncdir = on_fsync,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .statfs = on_statfs,
};
