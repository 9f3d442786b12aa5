/* How many processors this process may use. These record no error. */
#pragma once

/* By its affinity and the quotas of its cgroups. At least 1. */
unsigned processors_usable(void);

/*
 * The tightest quota, rounded up, of the cgroups that a file like /proc/self/cgroup names and of
 * those above them. UINT_MAX if there is none.
 */
unsigned processors_by_quota(const char *cgroups_path, const char *mountinfo_path);
