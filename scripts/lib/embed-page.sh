# shellcheck shell=sh
# usage: sh embed-page.sh PAGE
# Prints the report's page as a C array. A line `/* include FILE */` stands for that file beside it.
set -eu
page=$(while IFS= read -r line; do
    case $line in
    '/* include '*' */')
        name=${line#'/* include '}
        cat "${1%/*}/${name%' */'}" || exit
        ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$1")

echo '#include <stddef.h>'
echo 'const unsigned char report_page[] = {'
printf '%s\n' "$page" | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
echo '};'
echo 'const size_t report_page_size = sizeof report_page;'
