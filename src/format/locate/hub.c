#include "format/locate/hub.h"

#include <ctype.h>
#include <pwd.h>
#include <unistd.h>

#define SCHEME "hf:"
#define REPOSITORY_PREFIX "models--"
#define DEFAULT_REVISION "main"

enum { SHORTEST_HASH = 7, REF_LIMIT = 1024 };

struct hub_name {
    char repository[PATH_MAX];
    const char *revision; /* NULL for the default */
};

bool is_hub_name(const char *given)
{
    return starts_with(given, SCHEME) && !path_exists(given);
}

/* The number of its parts, or 0 unless they are all safe in a path and in a shell. */
static size_t count_plain_parts(const char *text)
{
    size_t parts = 0;
    for (const char *at = text;; at++) {
        const char *start = at;
        while (isalnum((unsigned char)*at) || (*at && strchr("-_.+", *at)))
            at++;
        if (at == start || *start == '.' || (*at && *at != '/'))
            return 0;
        parts++;
        if (!*at)
            return parts;
    }
}

static bool parse_name(struct hub_name *name, const char *given)
{
    const char *text = given + strlen(SCHEME);
    /* huggingface_hub itself writes hf://ORG/NAME. */
    text += starts_with(text, "//") ? 2 : 0;
    size_t length = strcspn(text, "@");
    name->revision = text[length] ? text + length + 1 : NULL;
    length -= length && text[length - 1] == '/';
    if (!path_format(name->repository, "%.*s", (int)length, text))
        return false;
    size_t parts = count_plain_parts(name->repository);
    if (parts && parts <= 2 && (!name->revision || count_plain_parts(name->revision)))
        return true;
    return FAIL(EINVAL,
                "%s names no model; write " SCHEME "ORG/NAME or " SCHEME "ORG/NAME@REVISION",
                given);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Appends the value of the $NAME or ${NAME} at `text`, and returns its end; NULL if it is unset. */
static const char *add_variable(struct buf *out, const char *text)
{
    char name[PATH_MAX];
    bool braced = text[1] == '{';
    const char *start = text + 1 + braced, *end = start;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    if ((braced && *end != '}') || !path_format(name, "%.*s", (int)(end - start), start))
        return NULL;
    const char *value = getenv(name);
    if (!value)
        return NULL;
    buf_str(out, value);
    return end + braced;
}

/* An .env file or a Dockerfile leaves ~ and $HOME as they are, and huggingface_hub expands them. */
static bool buf_expanded(struct buf *out, const char *text)
{
    if (str_eq(text, "~") || starts_with(text, "~/")) {
        const char *home = variable("HOME");
        const struct passwd *user = home ? NULL : getpwuid(getuid());
        if (!home && !user)
            return FAIL(ENOENT, "cannot tell where the Hugging Face cache is; set HF_HOME");
        buf_str(out, home ? home : user->pw_dir);
        text++;
    }
    while (*text) {
        const char *end = *text == '$' ? add_variable(out, text) : NULL;
        if (end)
            text = end;
        else
            buf_char(out, *text++);
    }
    return true;
}

static bool buf_cache_folder(struct buf *out)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *value = variable(places[i].variable);
        if (!value)
            continue;
        bool expanded = buf_expanded(out, value);
        buf_str(out, places[i].below);
        return expanded;
    }
    return buf_expanded(out, "~/.cache/huggingface/hub");
}

/* Leaves `hash` empty if the revision is no branch or tag that the cache knows. */
static bool read_ref(PATH_OUT(hash), const char *repository, const char *revision)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    *hash = '\0';
    if (!path_format(path, "%s/refs/%s", repository, revision))
        return false;
    if (!path_exists(path) || path_is_folder(path))
        return true;
    if (!io_slurp(path, REF_LIMIT, &text))
        return false;
    const char *line = text.length ? text.data : "";
    return path_format(hash, "%.*s", (int)strcspn(line, " \r\n"), line);
}

/* With `any`, a repository that has one snapshot and no such revision gives that one. */
static bool find_snapshot(PATH_OUT(path), const char *repository, const char *revision, bool any)
{
    char hash[PATH_MAX], folder[PATH_MAX];
    CLEANUP(listing_free) struct listing snapshots = {0};
    if (!read_ref(hash, repository, revision) || !path_join(folder, repository, "snapshots"))
        return false;
    if (path_is_folder(folder) && !io_list(folder, &snapshots))
        return false;
    const char *wanted = *hash ? hash : revision, *found = NULL;
    size_t matches = 0;
    VEC_EACH (name, &snapshots.names) {
        bool abbreviates = strlen(wanted) >= SHORTEST_HASH && starts_with(*name, wanted);
        if (**name != '.' && (str_eq(*name, wanted) || abbreviates || (any && !*hash))) {
            found = *name;
            matches++;
        }
    }
    if (matches == 1)
        return path_join(path, folder, found);
    if (matches)
        return FAIL(EINVAL, "%s has %zu snapshots that could be meant; name one of them", folder,
                    matches);
    return FAIL(ENOENT, "%s has no snapshot of the revision %s", repository, revision);
}

bool hub_advise_download(const char *given)
{
    struct hub_name name;
    if (parse_name(&name, given))
        error_append("`hf download %s%s%s` fetches it", name.repository,
                     name.revision ? " --revision " : "", name.revision ? name.revision : "");
    return false;
}

static bool resolve_name(PATH_OUT(path), const char *given)
{
    struct hub_name name;
    AUTO_BUF struct buf folder = {0};
    if (!parse_name(&name, given) || !buf_cache_folder(&folder))
        return false;
    int cache_length = (int)folder.length;
    buf_str(&folder, "/" REPOSITORY_PREFIX);
    for (const char *at = name.repository; *at; at++) {
        if (*at == '/')
            buf_str(&folder, "--");
        else
            buf_char(&folder, *at);
    }
    if (!buf_ok(&folder))
        return false;
    if (!path_is_folder(folder.data))
        error_set(ENOENT, "%s is not in the Hugging Face cache, %.*s", name.repository,
                  cache_length, folder.data);
    else if (find_snapshot(path, folder.data, name.revision ? name.revision : DEFAULT_REVISION,
                           false))
        return true;
    return last_error()->code == ENOENT && hub_advise_download(given);
}

bool hub_resolve(PATH_OUT(path), const char *given)
{
    char real[PATH_MAX], snapshots[PATH_MAX];
    if (is_hub_name(given))
        return resolve_name(path, given);
    if (!path_real(real, given) || !starts_with(path_name(real), REPOSITORY_PREFIX))
        return path_copy(path, given);
    if (!path_join(snapshots, real, "snapshots") || !path_is_folder(snapshots))
        return path_copy(path, given);
    return find_snapshot(path, real, DEFAULT_REVISION, true);
}

bool hub_names_a_repository(const char *name)
{
    return starts_with(name, REPOSITORY_PREFIX) || starts_with(name, "datasets--") ||
           starts_with(name, "spaces--");
}

static bool is_repository(const char *folder)
{
    char snapshots[PATH_MAX], blobs[PATH_MAX];
    if (!hub_names_a_repository(path_name(folder)) || !path_join(snapshots, folder, "snapshots") ||
        !path_join(blobs, folder, "blobs"))
        return false;
    return path_is_folder(snapshots) || path_is_folder(blobs);
}

/* Some people point the cache at a folder that has their own work too. */
static bool holds_only_the_cache(const char *folder)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!io_list(folder, &listing))
        return false;
    VEC_EACH (name, &listing.names)
        if (**name != '.' && !strstr(*name, "--") && !starts_with(*name, "version") &&
            !str_eq(*name, "CACHEDIR.TAG") && !str_eq(*name, "blobs"))
            return false;
    return true;
}

static bool is_in_configured_cache(const char *real)
{
    char cache[PATH_MAX];
    AUTO_BUF struct buf folder = {0};
    if (!buf_cache_folder(&folder) || !buf_ok(&folder) || !path_real(cache, folder.data))
        return false;
    if (!path_within(real, cache))
        return false;
    const char *below = real + strlen(cache);
    return hub_names_a_repository(below + (*below == '/')) || holds_only_the_cache(cache);
}

bool hub_would_hold(const char *path)
{
    char real[PATH_MAX];
    if (!path_real(real, path) && !path_in_real_folder(real, path))
        return false;
    if (is_in_configured_cache(real))
        return true;
    for (; !str_eq(real, "/"); path_folder(real, real))
        if (is_repository(real))
            return true;
    return false;
}
