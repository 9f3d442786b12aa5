# shellcheck shell=bash
# bash completion for stfs. `stfs --complete` knows the commands, their options and the tensors.

# Readline parts words at = and : too, so this joins those that no space parts.
_stfs_words() {
    local line=${COMP_LINE:0:COMP_POINT} word
    for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
        [[ $line != [[:space:]]* && ${#words[@]} -gt 0 ]] || words+=('')
        line=${line#"${line%%[![:space:]]*}"}
        words[-1]+=${line:0:${#word}}
        line=${line:${#word}}
    done
}

_stfs() {
    local words=() offers offer quoted=''
    _stfs_words
    [[ ${words[-1]} != *[\'\"]* ]] || quoted=yes
    words=("${words[@]//[\'\"\\]/}")
    mapfile -t offers < <("${words[0]/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
    COMPREPLY=()
    ((${#offers[@]})) || return 0

    # Readline replaces only its own word, which is $2.
    local current=${words[-1]} replaced=${2-${words[-1]}} last=${offers[-1]}
    local kept=${current%"${replaced//[\'\"\\]/}"}
    for offer in "${offers[@]:0:${#offers[@]}-1}"; do
        offer=${offer%%$'\t'*}
        [[ $offer != *[=./] ]] || compopt -o nospace
        offer=${offer#"$kept"}
        if [[ $quoted ]]; then
            # A name from a model must not end the quotes, or be expanded in them.
            [[ $offer != *[\'\"\\\$\`!]* ]] || continue
        elif [[ $offer == *[![:alnum:]._,=:/+*-]* ]]; then
            printf -v offer %q "$offer"
        fi
        COMPREPLY+=("$offer")
    done
    [[ $last == files* ]] || return 0
    local before=${last#*$'\t'}
    if ((${#COMPREPLY[@]})) || [[ $before != "$kept" ]]; then
        compopt -o filenames
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(
            compgen -f -P "${before#"$kept"}" -- "${current#"$before"}"
        )
    else
        compopt -o default
    fi
}

complete -F _stfs stfs
