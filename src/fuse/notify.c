/* Telling the kernel what stfs changed. It may need a request answered first, so never from one. */
#include "fuse/internal.h"

void session_announce_changes(struct session *session)
{
    vfs_drop_caches(session->vfs);
    stale_list stale = draft_take_stale(session->vfs->draft);
    pthread_rwlock_rdlock(&session->device_lock);
    VEC_EACH (entry, &stale) {
        /* It fails if the kernel has forgotten the name by itself. */
        if (!session->stopping && !session->ended)
            fuse_lowlevel_notify_inval_entry(session->fuse, vfs_id_of(session->vfs, entry->folder),
                                             entry->name, strlen(entry->name));
        free(entry->name);
    }
    pthread_rwlock_unlock(&session->device_lock);
    free(stale.items);
}

struct late_reply {
    struct session *session;
    struct vfs_changes changes;
    fuse_req_t request;
    int code;
};

/* Names are left alone: forgetting one needs its folder's lock, which the caller may hold. */
static void *notify_and_reply(void *context)
{
    struct late_reply reply = *(struct late_reply *)context;
    struct session *session = reply.session;
    free(context);
    pthread_rwlock_rdlock(&session->device_lock);
    for (size_t i = 0; i < COUNT_OF(reply.changes.ids) && reply.changes.ids[i]; i++)
        if (!session->stopping && !session->ended)
            fuse_lowlevel_notify_inval_inode(session->fuse, reply.changes.ids[i], 0, 0);
    fuse_reply_err(reply.request, reply.code);
    pthread_rwlock_unlock(&session->device_lock);
    session->notifiers--;
    return NULL;
}

void notify_then_reply(struct session *session, struct vfs_changes changes, fuse_req_t request,
                       int code)
{
    if (!changes.ids[0]) {
        fuse_reply_err(request, code);
        return;
    }
    pthread_t thread;
    struct late_reply *reply = mem_alloc(sizeof *reply);
    session->notifiers++;
    if (reply)
        *reply = (struct late_reply){session, changes, request, code};
    if (reply && pthread_create(&thread, NULL, notify_and_reply, reply) == 0) {
        pthread_detach(thread);
        return;
    }
    session->notifiers--;
    free(reply);
    fuse_reply_err(request, ENOMEM);
}
