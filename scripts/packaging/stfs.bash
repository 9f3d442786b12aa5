# shellcheck shell=bash
# bash completion for stfs.

_stfs_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

# _stfs_options COMMAND LIST: completes the last item of the list after -o.
_stfs_options() {
    local last=${2##*,} names='tree repair untie output= stage= shard_size= history= key= variant= dequantize'
    case $1 in
    mount) names+=' ro backup inplace accept= carry= nonempty kernel_cache direct_io allow_other allow_root
        auto_unmount uid= gid= umask=' ;;
    umount) names='backup inplace accept= carry= output= shard_size=' ;;
    commit) names+=' backup inplace accept= carry=' ;;
    ls | check | diff | lora) names='untie key= variant= dequantize' ;;
    convert) names='accept= carry= repair untie shard_size= key= variant= dequantize' ;;
    unpack) names='tree repair untie key= variant= dequantize' ;;
    pack) names='tree shard_size=' ;;
    esac
    [[ $COMP_LINE != *--commit* ]] || names+=' backup inplace accept= carry='
    [[ $1 == umount ]] || names+=' threads='
    # Readline replaces only what follows the last =.
    local replaced=${2##*=}
    case $last in
    output=* | stage=*) compopt -o filenames && _stfs_offer -f -- "$replaced" ;;
    accept=*) _stfs_offer -W 'all config values scales adapter sharing' -- "$replaced" ;;
    *=*) ;;
    *) compopt -o nospace && _stfs_offer -P "${replaced%"$last"}" -W "$names" -- "$last" ;;
    esac
}

_stfs() {
    local commands='mount umount status commit discard cast log undo redo check diff convert'
    commands+=' calc set rename merge ls lora unpack pack'
    commands+=' graft layers experts rm meta'
    local command=mount current=${COMP_WORDS[COMP_CWORD]} flags='' line=${COMP_LINE:0:COMP_POINT}
    [[ $COMP_CWORD -lt 2 || " $commands " != *" ${COMP_WORDS[1]} "* ]] || command=${COMP_WORDS[1]}
    case $command in
    mount) flags='-f -d -s -r -o --foreground --debug --single-thread --read-only --version' ;;
    umount) flags='--discard --keep --force --json -o' ;;
    status | log) flags='--json -o' ;;
    cast | discard) flags='-n --dry-run --json --except -o' ;;
    calc) flags='-n --dry-run --json --except --let --fold --no-fold -o' ;;
    set) flags='-n --dry-run --json --except --axis --fold --no-fold -o' ;;
    graft) flags='-n --dry-run --json --missing --prefix --except --fold --no-fold -o' ;;
    layers) flags='-n --dry-run --json --drop --stack -o' ;;
    experts) flags='-n --dry-run --json --keep --fuse --split --stack -o' ;;
    meta) flags='-n --dry-run --json --remove --except -o' ;;
    rename | rm) flags='-n --dry-run --json --except --fold --no-fold -o' ;;
    merge) flags='-n --dry-run --json --lora --method --weight --base --density --seed --overlap --experts --only --except -o' ;;
    undo) flags='-n --dry-run --json --to -o' ;;
    redo) flags='-n --dry-run --json -o' ;;
    commit) flags='--force --json -o' ;;
    ls) flags='--json --depth --stats --except -o' ;;
    check) flags='--json --values -o' ;;
    diff) flags='--json --sort -o' ;;
    convert) flags='-n --dry-run --json --dtype --only --except -o' ;;
    lora) flags='-n --dry-run --json --weight --rank --format --base --dtype --only --except -o' ;;
    unpack | pack) flags='--json -o' ;;
    *) flags='-o' ;;
    esac
    case $command in
    ls | status | discard | commit | umount | check | diff) flags+=' --fold --no-fold' ;;
    esac
    [[ $flags != *--dry-run* || $command == convert ]] || flags+=' --commit'

    COMPREPLY=()
    if [[ $line =~ \ -o\ +([^ ]*)$ ]]; then
        _stfs_options "$command" "${BASH_REMATCH[1]}"
    elif [[ $current == -* ]]; then
        _stfs_offer -W "$flags --help" -- "$current"
    elif [[ $command == cast && $COMP_CWORD == 3 || ${COMP_WORDS[COMP_CWORD - 1]} == --dtype ]]; then
        _stfs_offer -W 'F64 F32 F16 BF16 F8_E4M3 F8_E5M2 F8_E4M3FNUZ F8_E5M2FNUZ F8_E8M0' \
            -- "${current^^}"
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --format ]]; then
        _stfs_offer -W 'peft kohya diffusers' -- "$current"
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --method ]]; then
        _stfs_offer -W 'mean slerp task_arithmetic ties dare_linear dare_ties' -- "$current"
    elif ((COMP_CWORD == 1)); then
        _stfs_offer -W "$commands" -- "$current"
        if ((${#COMPREPLY[@]})); then
            compopt -o filenames
            _stfs_offer -f -- "$current"
        fi
    fi
}

complete -o default -F _stfs stfs
