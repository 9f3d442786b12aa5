# shellcheck shell=sh
# usage: sh check-layer.sh FOLDER ALLOWED...
# Fails if the C code in FOLDER includes a layer that is not ALLOWED. Only `fuse` may include libfuse.
set -eu
folder=$1
layer=${folder##*/}
shift
allowed=$(printf '%s|' "$@")$layer

found=$(grep -rnE --include='*.[ch]' '^#include "' "$folder" | grep -vE "#include \"($allowed)/" || true)
if [ "$layer" != fuse ]; then
    found=$found$(grep -rnE --include='*.[ch]' '^#include (<fuse|"fuse/internal)' "$folder" || true)
fi
if [ -n "$found" ]; then
    printf '%s\n%s\n' "The layer $layer may include only $allowed:" "$found" >&2
    exit 1
fi
