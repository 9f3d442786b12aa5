#include "draft/link_index.h"

#include <search.h>

#include "draft/names.h"

struct link_list {
    const char *path;
    LIST_HEAD(, link_entry) entries;
    char text[];
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct link_list *)a)->path, ((const struct link_list *)b)->path);
}

static struct link_list *find_list(const struct link_index *index, const char *path)
{
    struct link_list **found = tfind(&(struct link_list){path}, &index->lists, compare_paths);
    return found ? *found : NULL;
}

static struct link_list *add_list(struct link_index *index, const struct buf *path)
{
    struct link_list *list = mem_zeroed(1, sizeof *list + path->length + 1);
    if (!list)
        return NULL;
    list->path = memcpy(list->text, path->data, path->length);
    if (tsearch(list, &index->lists, compare_paths))
        return list;
    free(list);
    return FAIL_NULL(ENOMEM, "out of memory");
}

bool link_index_add(struct link_index *index, struct node *link)
{
    AUTO_BUF struct buf own = {0};
    AUTO_BUF struct buf named = {0};
    buf_node_path(&own, link);
    if (!buf_ok(&own))
        return false;
    bool inside = buf_spelled_path(&named, own.data, link->face.detail->target);
    if (!buf_ok(&named))
        return false;
    if (!inside)
        return true;
    struct link_entry *entry = mem_alloc(sizeof *entry);
    if (!entry)
        return false;
    struct link_list *list = find_list(index, named.data);
    if (!list)
        list = add_list(index, &named);
    if (!list) {
        free(entry);
        return false;
    }
    *entry = (struct link_entry){link, list};
    LIST_INSERT_HEAD(&list->entries, entry, peers);
    link->indexed = entry;
    return true;
}

void link_index_remove(struct link_index *index, struct node *link)
{
    struct link_entry *entry = link->indexed;
    if (!entry)
        return;
    struct link_list *list = entry->list;
    LIST_REMOVE(entry, peers);
    link->indexed = NULL;
    free(entry);
    if (LIST_EMPTY(&list->entries)) {
        tdelete(list, &index->lists, compare_paths);
        free(list);
    }
}

const struct link_entry *link_index_first(const struct link_index *index, const char *path)
{
    const struct link_list *list = find_list(index, path);
    return list ? LIST_FIRST(&list->entries) : NULL;
}
