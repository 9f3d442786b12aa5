#include "base/processors.h"

#include <libmount.h>
#include <sched.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/path.h"

/* Leaves a 0 for each number that is missing, or is a word such as "max". */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[2 * PATH_MAX], line[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    fclose(file);
}

/* Version 2 has the quota and its period in one file, and version 1 in two. */
static uint64_t quota_of(const char *folder)
{
    long long numbers[3] = {0};
    read_numbers(folder, "cpu.max", numbers);
    read_numbers(folder, "cpu.cfs_quota_us", numbers);
    read_numbers(folder, "cpu.cfs_period_us", numbers + 1);
    if (numbers[0] <= 0 || numbers[1] <= 0)
        return UINT_MAX;
    return div_round_up((uint64_t)numbers[0], (uint64_t)numbers[1]);
}

/* A container's mount may show only the part of the hierarchy below `root`. */
static uint64_t quota_in_mount(struct libmnt_fs *mount, const char *group)
{
    const char *root = mnt_fs_get_root(mount), *point = mnt_fs_get_target(mount);
    if (!root || !point || !path_within(group, root))
        return UINT_MAX;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s", point, group + strlen(root));
    uint64_t quota = quota_of(folder);
    for (char *slash; (slash = strrchr(folder + strnlen(point, PATH_MAX - 1), '/'));) {
        *slash = '\0';
        quota = min_u64(quota, quota_of(folder));
    }
    return quota;
}

/* A line is ID:CONTROLLERS:GROUP, and has no controllers in version 2. */
static uint64_t quota_of_line(struct libmnt_table *mounts, char *line)
{
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":"), *group = strsep(&line, "\n");
    uint64_t quota = UINT_MAX;
    if (!group || (*controllers && mnt_optstr_get_option(controllers, "cpu", NULL, NULL) != 0))
        return quota;
    struct libmnt_iter *iterator = mnt_new_iter(MNT_ITER_FORWARD);
    struct libmnt_fs *mount;
    while (iterator && mnt_table_next_fs(mounts, iterator, &mount) == 0)
        if (mnt_fs_match_fstype(mount, *controllers ? "cgroup" : "cgroup2"))
            quota = min_u64(quota, quota_in_mount(mount, group));
    mnt_free_iter(iterator);
    return quota;
}

unsigned processors_by_quota(const char *cgroups_path, const char *mountinfo_path)
{
    uint64_t quota = UINT_MAX;
    FILE *cgroups = fopen(cgroups_path, "re");
    if (!cgroups)
        return UINT_MAX;
    struct libmnt_table *mounts = mnt_new_table_from_file(mountinfo_path);
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (mounts && getline(&line, &capacity, cgroups) > 0)
        quota = min_u64(quota, quota_of_line(mounts, line));
    mnt_unref_table(mounts);
    fclose(cgroups);
    return (unsigned)quota;
}

unsigned processors_usable(void)
{
    /* Linux can have 8,192 processors, and one set holds 1,024. */
    cpu_set_t sets[8];
    if (sched_getaffinity(0, sizeof sets, sets) != 0)
        return 1;
    return (unsigned)min_u64((uint64_t)CPU_COUNT_S(sizeof sets, sets),
                             processors_by_quota("/proc/self/cgroup", "/proc/self/mountinfo"));
}
