# shellcheck shell=sh
# usage: sh check-circles.sh LIBRARY
# Fails if files of a static LIBRARY use each other in a circle, which tsort then names.
set -eu
symbols=$(nm --print-file-name --extern-only --portability "$1")
printf '%s\n' "$symbols" | awk '
    { sub(/\.o\]:$/, "", $1); sub(/.*[[\/]/, "", $1) }
    $3 == "U" { uses[$1, $2] = 1 }
    $3 ~ /^[BDRT]$/ { home[$2] = $1 }
    END {
        for (use in uses) {
            split(use, parts, SUBSEP)
            if (parts[2] in home) print parts[1], home[parts[2]]
        }
    }' | sort -u | tsort >/dev/null
