#include "workspace/warnings.h"

#include "base/mounts.h"
#include "base/report.h"
#include "format/locate/folder.h"
#include "workspace/other_stages.h"

enum { FAULTS_SHOWN = 10, LOST_SHOWN = 1000 };

void report_faults(const struct source *source)
{
    size_t shown = 0, total = 0;
    VEC_EACH (line, &source->notices)
        notice("%s", *line);
    for (enum fault_kind kind = FAULT_KINDS; kind--;) {
        total += source->fault_counts[kind];
        VEC_EACH (fault, &source->faults) {
            if (fault->kind != kind || shown == FAULTS_SHOWN)
                continue;
            notice("%s%s", kind == FAULT_DATA_MISSING || kind == FAULT_WARNING ? "" : "warning: ",
                   fault->message);
            shown++;
        }
    }
    if (total > shown)
        notice("and %zu more, which `stfs check` lists", total - shown);
}

void report_lost(const struct source *source)
{
    for (size_t i = 0; i < source->model.lost.count && i < LOST_SHOWN; i++)
        notice("lost: %s", source->model.lost.items[i]);
    notice("%zu tensor%s lost%s; the other %zu are complete", source->model.lost.count,
           plural(source->model.lost.count),
           source->model.lost.count > LOST_SHOWN ? " (`stfs check --json` lists them all)" : "",
           source->model.tensors.count);
}

void warn_of_lone_shard(const char *model)
{
    char folder[PATH_MAX], path[PATH_MAX];
    CLEANUP(listing_free) struct listing listing = {0};
    AUTO_BUF struct buf quoted = {0};
    buf_json_stored(&quoted, path_name(model));
    path_folder(folder, model);
    if (!buf_ok(&quoted) || !io_list(folder, &listing))
        return;
    VEC_EACH (name, &listing.names) {
        AUTO_BUF struct buf text = {0};
        if (!is_index_of_any_format(*name) || !path_join(path, folder, *name))
            continue;
        if (mounts_lie_behind(path) || !io_slurp(path, INDEX_LIMIT, &text))
            continue;
        if (strstr(text.data, quoted.data))
            notice("this is one shard of %s, an index that goes stale if you add, remove, "
                   "rename or resize tensors here; mount the folder to keep it right",
                   *name);
    }
}

void warn_of_other_edits(const char *model)
{
    AUTO_SOURCE struct source *source = source_open(model);
    if (source)
        other_stages_tell(source, NULL);
}
