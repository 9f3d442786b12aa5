# fish completion for stfs. `stfs --complete` knows the commands, their options and the tensors.

function __stfs_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct | string replace -ra '[\'"\\\\]' '')
    set -l offers ($words[1] --complete $words[2..] "$current" 2>/dev/null)
    set -l last (string split \t -- $offers[-1])
    set -e offers[-1]
    string join \n -- $offers
    if test "$last[1]" = files
        # For a command that it does not know, fish completes paths in its own way.
        set -l path (commandline -ct | string sub -s (math (string length -- "$last[2]") + 1))
        string join \n -- "$last[2]"(complete -C "__stfs_unknown_command $path")
    end
end

complete -c stfs -f -a '(__stfs_offers)'
