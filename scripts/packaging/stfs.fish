# fish completion for stfs.

# Whether the command being typed is one of the arguments. Without a command, it is mount.
function __stfs_is
    set -l word (commandline -opc)[2]
    contains -- "$word" graft layers experts rm meta \
        umount status commit discard cast calc log undo redo check diff convert \
        set rename merge ls lora unpack pack
    or set word mount
    contains -- $word $argv
end

function __stfs_at
    test (count (commandline -opc)) -eq $argv[1]
end

function __stfs_options
    if __stfs_is mount
        printf '%s\n' ro nonempty kernel_cache direct_io allow_other allow_root auto_unmount \
            uid= gid= umask=
    end
    __stfs_is mount umount commit; and echo backup
    __stfs_is mount umount commit; and echo inplace
    __stfs_is mount umount commit convert; and printf '%s\n' accept= carry=
    __stfs_is umount pack; or printf '%s\n' untie key= variant= dequantize
    __stfs_is umount; or echo threads=
    __stfs_is ls check diff lora; and return
    __stfs_is unpack; or echo shard_size=
    __stfs_is umount convert; or echo tree
    __stfs_is umount pack; or echo repair
    __stfs_is convert unpack pack; and return
    echo output=
    __stfs_is umount; or printf '%s\n' stage= history=
end

complete -c stfs -n '__stfs_at 1' -a mount -d 'Mount a model'
complete -c stfs -n '__stfs_at 1' -a umount -d 'Commit, unmount and wait'
complete -c stfs -n '__stfs_at 1' -a status -d 'List staged changes and problems'
complete -c stfs -n '__stfs_at 1' -a commit -d 'Save without unmounting'
complete -c stfs -n '__stfs_at 1' -a discard -d 'Drop staged edits'
complete -c stfs -n '__stfs_at 1' -a calc -d 'Stage the value of a formula'
complete -c stfs -n '__stfs_at 1' -a cast -d 'Stage a conversion to another dtype'
complete -c stfs -n '__stfs_at 1' -a set -d 'Make a tensor of parts of others'
complete -c stfs -n '__stfs_at 1' -a rename -d 'Rename tensors by a regular expression'
complete -c stfs -n '__stfs_at 1' -a graft -d 'Take tensors of another model'
complete -c stfs -n '__stfs_at 1' -a layers -d 'Keep, drop or repeat layers'
complete -c stfs -n '__stfs_at 1' -a experts -d 'Prune, fuse or split experts'
complete -c stfs -n '__stfs_at 1' -a rm -d 'Remove tensors'
complete -c stfs -n '__stfs_at 1' -a meta -d 'Print or set metadata'
complete -c stfs -n '__stfs_at 1' -a merge -d 'Stage the merge of an adapter or of models'
complete -c stfs -n '__stfs_at 1' -a log -d 'List the steps since the last commit'
complete -c stfs -n '__stfs_at 1' -a undo -d 'Take back steps'
complete -c stfs -n '__stfs_at 1' -a redo -d 'Make undone steps again'
complete -c stfs -n '__stfs_at 1' -a ls -d 'List the tensors of a model'
complete -c stfs -n '__stfs_at 1' -a check -d 'Validate and summarise a model'
complete -c stfs -n '__stfs_at 1' -a diff -d 'Compare two models'
complete -c stfs -n '__stfs_at 1' -a convert -d 'Write any source as safetensors or GGUF'
complete -c stfs -n '__stfs_at 1' -a lora -d 'Make an adapter of adapters or fine-tunes'
complete -c stfs -n '__stfs_at 1' -a unpack -d 'Write the files of a mount into a folder'
complete -c stfs -n '__stfs_at 1' -a pack -d 'Build a model from a folder of files'

complete -c stfs -s h -l help -d 'Show help'
complete -c stfs -n '__stfs_is mount' -s V -l version -d 'Show the version'
complete -c stfs -n '__stfs_is mount' -s f -l foreground -d 'Stay in the foreground'
complete -c stfs -n '__stfs_is mount' -s d -l debug -d 'Print every FUSE request'
complete -c stfs -n '__stfs_is mount' -s s -l single-thread -d 'Use a single thread'
complete -c stfs -n '__stfs_is mount' -s r -l read-only -d 'The same as -o ro'
complete -c stfs -n '__stfs_is umount' -l discard -d 'Drop the staged edits instead'
complete -c stfs -n '__stfs_is umount' -l keep -d 'Leave the edits staged'
complete -c stfs -n '__stfs_is umount commit' -l force -d 'Commit even if every tensor was removed'
complete -c stfs -n '__stfs_is status check diff cast calc set rename discard log undo redo' -l json -d 'Print JSON'
complete -c stfs -n '__stfs_is cast calc set rename discard undo redo' -s n -l dry-run -d 'Change nothing'
complete -c stfs -n '__stfs_is cast calc set rename discard' -l except -r -d 'Leave these tensors alone'
complete -c stfs -n 'not __stfs_is mount umount status commit log ls check diff convert lora unpack pack' \
    -l commit -d 'Save at once'
complete -c stfs -n '__stfs_is graft layers experts rm meta' -l json -d 'Print JSON'
complete -c stfs -n '__stfs_is graft layers experts rm meta' -s n -l dry-run -d 'Change nothing'
complete -c stfs -n '__stfs_is graft' -l missing -d 'Take only what the target lacks'
complete -c stfs -n '__stfs_is graft' -l prefix -x -d 'Change the start of the names'
complete -c stfs -n '__stfs_is layers' -l drop -x -d 'Keep all layers but these'
complete -c stfs -n '__stfs_is layers experts' -l stack -x -d 'Choose a stack of layers'
complete -c stfs -n '__stfs_is experts' -l keep -r -d 'Keep these experts'
complete -c stfs -n '__stfs_is experts' -l fuse -d 'Store the experts together'
complete -c stfs -n '__stfs_is experts' -l split -d 'Store each expert by itself'
complete -c stfs -n '__stfs_is graft rm meta' -l except -r -d 'Leave these tensors alone'
complete -c stfs -n '__stfs_is calc' -l let -r -d 'Give a value a name'
complete -c stfs -n '__stfs_is meta' -l remove -x -d 'Remove the matching keys'
complete -c stfs -n '__stfs_is set' -l axis -x -d 'Join along this axis'
complete -c stfs -n '__stfs_is merge' -l json -d 'Print JSON'
complete -c stfs -n '__stfs_is merge' -s n -l dry-run -d 'Change nothing'
complete -c stfs -n '__stfs_is merge' -l lora -r -d 'Add this adapter'
complete -c stfs -n '__stfs_is merge' -l method -x -a 'mean slerp task_arithmetic ties dare_linear dare_ties'
complete -c stfs -n '__stfs_is merge' -l weight -x -d 'How much of an input to take'
complete -c stfs -n '__stfs_is merge' -l base -r -d 'Subtract this model from the others'
complete -c stfs -n '__stfs_is merge' -l density -x -d 'The share of the changes that ties and DARE keep'
complete -c stfs -n '__stfs_is merge' -l experts -x -a 'rank_major grouped_by_expert plain transposed' -d 'How the factors for experts are laid out'
complete -c stfs -n '__stfs_is merge' -l seed -x -d 'Which changes DARE drops'
complete -c stfs -n '__stfs_is merge' -l overlap -d 'Merge the rows and channels that all shapes have'
complete -c stfs -n '__stfs_is merge' -l only -r -d 'Merge just these tensors'
complete -c stfs -n '__stfs_is merge' -l except -r -d 'Leave these tensors alone'
complete -c stfs -n '__stfs_is lora' -l json -d 'Print JSON'
complete -c stfs -n '__stfs_is lora' -s n -l dry-run -d 'Write nothing'
complete -c stfs -n '__stfs_is lora' -l weight -x -d 'How much of an input to take'
complete -c stfs -n '__stfs_is lora' -l rank -x -d 'The rank of the result'
complete -c stfs -n '__stfs_is lora' -l format -x -a 'peft kohya diffusers'
complete -c stfs -n '__stfs_is lora' -l base -r -d 'Subtract this model from the others'
complete -c stfs -n '__stfs_is lora' -l dtype -x -a 'BF16 F16 F32'
complete -c stfs -n '__stfs_is lora' -l only -r -d 'Take just these tensors'
complete -c stfs -n '__stfs_is lora' -l except -r -d 'Leave these tensors out'
complete -c stfs -n '__stfs_is undo' -l to -x -d 'Take back all after this step'
complete -c stfs -n '__stfs_is check' -l values -d 'Also scan for NaN, Inf and wrong checksums'
complete -c stfs -n '__stfs_is ls commit umount convert unpack pack' -l json -d 'Print JSON'
complete -c stfs -n '__stfs_is ls convert' -l except -r -d 'Pass over these tensors'
complete -c stfs -n '__stfs_is ls' -l depth -x -d 'Sum by this many parts of the name'
complete -c stfs -n '__stfs_is ls' -l stats -d 'Add ranges, deviations, zeros and NaN'
complete -c stfs -n '__stfs_is diff' -l sort -d 'Put the largest error first'
complete -c stfs -n '__stfs_is convert' -s n -l dry-run -d 'Write nothing'
complete -c stfs -n '__stfs_is convert' -l dtype -x -a 'Q8_0 Q4_0 Q4_K_M Q5_K_M Q6_K'
complete -c stfs -n '__stfs_is convert' -l only -r -d 'Cast just these tensors'
complete -c stfs -n '__stfs_is convert' -l dtype -x -d 'Cast on the way' \
    -a 'F64 F32 F16 BF16 F8_E4M3 F8_E5M2 F8_E4M3FNUZ F8_E5M2FNUZ F8_E8M0'
set -l folds '__stfs_is graft rm set rename ls status discard commit umount check diff'
complete -c stfs -n $folds -l fold -d 'Fold runs of like names'
complete -c stfs -n $folds -l no-fold -d 'List every name'
complete -c stfs -s o -x -d Options \
    -a '(__fish_complete_list , __stfs_options)'
complete -c stfs -n '__stfs_is cast; and __stfs_at 3' -f \
    -a 'F64 F32 F16 BF16 F8_E4M3 F8_E5M2 F8_E4M3FNUZ F8_E5M2FNUZ F8_E8M0'
