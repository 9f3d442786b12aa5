# shellcheck shell=sh
# usage: sh check-layer.sh FOLDER ALLOWED...
# Fails if the C code in FOLDER includes a layer that is not ALLOWED. Only `fuse` may include libfuse.
# A header named internal.h is only for the files of its own folder.
set -eu
folder=$1
layer=${folder##*/}
shift
allowed=$(printf '%s|' "$@")$layer

found=$(grep -rnE --include='*.[ch]' '^#include "' "$folder" | grep -vE "#include \"($allowed)/" || true)
if [ "$layer" != fuse ]; then
    found=$found$(grep -rnE --include='*.[ch]' '^#include <fuse' "$folder" || true)
fi
if [ -n "$found" ]; then
    printf '%s\n%s\n' "The layer $layer may include only $allowed:" "$found" >&2
    exit 1
fi

# The second search keeps a line unless the header's folder is also that of the file.
found=$(grep -rnE --include='*.[ch]' '^#include ".*/internal\.h"' "$folder" |
    grep -v '/\([^:]*\)/[^/:]*:[0-9]*:#include "\1/internal\.h"' || true)
if [ -n "$found" ]; then
    printf '%s\n%s\n' "An internal.h is private to its folder:" "$found" >&2
    exit 1
fi
