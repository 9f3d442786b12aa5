# fish completion for stfs. `stfs --complete` knows the commands, their options and the tensors.

function __stfs_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct | string replace -ra '[\'"\\\\]' '')
    set -l offers ($words[1] --complete $words[2..] "$current" 2>/dev/null)
    set -l last (string split \t -- $offers[-1])
    set -e offers[-1]
    string join \n -- $offers
    if test "$last[1]" = files
        set -l path (string sub -s (math (string length -- "$last[2]") + 1) -- "$current")
        string join \n -- "$last[2]"(__fish_complete_path "$path" '')
    end
end

complete -c stfs -f -a '(__stfs_offers)'
