#compdef stfs

_stfs_options() {
  local -a choices=(
    'ro[take no lock and write nothing]'
    'tree[show the dots in names as folders]'
    'backup[keep each replaced file as FILE.bak]'
    'inplace[write only the changed bytes, into the file itself]'
    'repair[write a valid model from a damaged one]'
    'variant=[take the weights of this variant, such as fp16]:variant:'
    'untie[store shared tensors of a checkpoint in full]'
    'dequantize[open a quantised model as the dense one]'
    'output[commit to a new file or folder]:output:_files'
    'stage[stage edits there]:folder:_directories'
    'shard_size[reshard a folder output]:size, such as 5G:'
    'carry[also copy the matching files into a folder output]:pattern:'
    'accept[save despite warnings of these kinds]:kind:(all config values scales adapter sharing)'
    'history[superseded bytes to keep for undo]:size, or 0:'
    'key[the key of a checkpoint that holds the model]:key:'
  )
  [[ $command != mount ]] || choices+=(
    'nonempty[mount over files]'
    'kernel_cache[keep large tensors in the page cache too]'
    'direct_io[keep no tensor in the page cache]'
    'allow_other[let other users in]'
    'allow_root[let root in]'
    'auto_unmount[unmount if the daemon dies]'
    'uid[the owner of the files]:user id:'
    'gid[the group of the files]:group id:'
    'umask[permissions to withhold]:octal mask:'
  )
  case $command in
    mount) ;;
    umount) choices=(${(M)choices:#(accept|carry|backup|inplace|output|shard_size)*}) ;;
    commit) choices=(${choices:#ro*}) ;;
    ls|check|diff|lora) choices=(${(M)choices:#(key|untie|variant|dequantize)*}) ;;
    convert) choices=(${(M)choices:#(accept|carry|repair|shard_size|key|untie|variant|dequantize)*}) ;;
    unpack) choices=(${(M)choices:#(tree|repair|key|untie|variant|dequantize)*}) ;;
    pack) choices=(${(M)choices:#(tree|shard_size)*}) ;;
    *) choices=(${choices:#(ro|accept|carry|backup|inplace)*}) ;;
  esac
  [[ $command == umount ]] || choices+=('threads[compute with at most that many threads]:number:')
  _values -s , option $choices
}

_stfs() {
  local command=mount first=':source:_files'
  local -a names=(
    'mount:mount a model'
    'umount:commit, unmount and wait'
    'status:list staged changes and problems'
    'commit:save without unmounting'
    'discard:drop staged edits'
    'calc:stage the value of a formula'
    'cast:stage a conversion to another dtype'
    'set:make a tensor of parts of others'
    'rename:rename tensors by a regular expression'
    'graft:take tensors of another model'
    'layers:keep, drop or repeat layers'
    'experts:prune, fuse or split experts'
    'rm:remove tensors'
    'meta:print or set metadata'
    'merge:stage the merge of an adapter or of models'
    'log:list the steps since the last commit'
    'undo:take back steps'
    'redo:make undone steps again'
    'ls:list the tensors of a model'
    'check:validate and summarise a model'
    'diff:compare two models'
    'convert:write any source as safetensors or GGUF'
    'lora:make an adapter of adapters or fine-tunes'
    'unpack:write the files of a mount into a folder'
    'pack:build a model from a folder of files'
  )
  if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
    _alternative 'commands:command:{_describe command names}' 'files:source:_files'
    return
  fi
  names=(${names%%:*})
  if (( ${names[(Ie)$words[2]]} )); then
    command=$words[2]
    shift words
    (( CURRENT-- ))
  fi

  local list='*-o+[options]:option:_stfs_options' json='--json[print JSON]'
  local force='--force[commit even if every tensor was removed]'
  local dtypes='F64 F32 F16 BF16 F8_E4M3 F8_E5M2 F8_E4M3FNUZ F8_E5M2FNUZ F8_E8M0'
  local point=':mountpoint:_directories' target=':mountpoint or source:_files'
  local -a arguments staging=($list $json {-n,--dry-run}'[change nothing]'
    '--commit[save at once]')
  local -a globs=('*--except=[leave these tensors alone]:tensor:_files' '*:tensor:_files')
  case $command in
    mount) arguments=($list $first $point
      {-f,--foreground}'[stay in the foreground]'
      {-d,--debug}'[print every FUSE request]'
      {-s,--single-thread}'[use a single thread]'
      {-r,--read-only}'[the same as -o ro]'
      {-V,--version}'[show the version]') ;;
    umount) arguments=($list $json $force '--discard[drop the staged edits instead]'
      '--keep[leave the edits staged]' $point) ;;
    status|log) arguments=($list $json $target) ;;
    commit) arguments=($list $json $force $target) ;;
    graft) arguments=($staging '--missing[take only what the target lacks]'
      '*--prefix=[change the start of the names]:from=to:' $target ':model:_files' $globs) ;;
    layers) arguments=($staging '--drop=[keep all layers but these]:list:'
      '--stack=[choose a stack of layers]:prefix:' $target '*:list:') ;;
    experts) arguments=($staging '--keep=[keep these experts]:list:' '--fuse[store them together]'
      '--split[store each by itself]' '--stack=[choose a stack of layers]:prefix:' $target) ;;
    meta) arguments=($staging '*--remove=[remove the matching keys]:pattern:' $globs[1]
      $target '*:key:') ;;
    discard|rm) arguments=($staging $target $globs) ;;
    undo) arguments=($staging '--to=[take back all after this step]:step:' $target '::steps:') ;;
    redo) arguments=($staging $target '::steps:') ;;
    calc) arguments=($staging '*--let=[give a value a name]:binding:' $target ':formula:' $globs) ;;
    set) arguments=($staging '--axis=[join along this axis]:axis:' $target $globs) ;;
    rename) arguments=($staging $globs[1] $target ':regex:' ':replacement:') ;;
    cast) arguments=($staging $target
      ':dtype:('$dtypes')' $globs) ;;
    merge) arguments=($staging $globs[1] '--lora=[add this adapter]:adapter:_files'
      '--method=[how to merge models]:method:(mean slerp task_arithmetic ties dare_linear dare_ties)'
      '*--weight=[how much of an input to take]:weight:'
      '--base=[subtract this model from the others]:model:_files'
      '--density=[the share of the changes that ties and DARE keep]:density:'
      '*--experts=[how the factors for experts are laid out]:layout:(rank_major grouped_by_expert plain transposed)'
      '--seed=[which changes DARE drops]:seed:'
      '--overlap[merge the rows and channels that all shapes have]'
      '*--only=[merge just these tensors]:tensor:' $target '*:model:_files') ;;
    ls) arguments=($list $json '--depth=[sum by this many parts of the name]:parts:'
      '--stats[add ranges, deviations, zeros and NaN]' $target $globs) ;;
    check) arguments=($list $json '--values[also scan for NaN, Inf and wrong checksums]'
      '*:source:_files') ;;
    diff) arguments=($list $json '--sort[put the largest error first]' $target $target) ;;
    convert) arguments=($list $json $globs[1] '*--only=[cast just these tensors]:tensor:'
      {-n,--dry-run}'[write nothing]'
      '--dtype=[cast on the way]:dtype:('$dtypes' Q8_0 Q4_0 Q4_K_M Q5_K_M Q6_K)'
      $first ':output:_files') ;;
    lora) arguments=($list $json $globs[1] '(-n --dry-run)'{-n,--dry-run}'[write nothing]'
      '*--weight=[how much of an input to take]:weight:' '--rank=[the rank of the result]:rank:'
      '--format=[the dialect of the result]:format:(peft kohya diffusers)'
      '--base=[subtract this model from the others]:model:_files'
      '--dtype=[the dtype of the factors]:dtype:(BF16 F16 F32)'
      '*--only=[take just these tensors]:tensor:' ':output:_files' '*:input:_files') ;;
    unpack) arguments=($list $json $first ':folder:_directories') ;;
    pack) arguments=($list $json ':folder:_directories' ':output:_files') ;;
  esac
  [[ $command != (graft|rm|set|rename|ls|status|discard|commit|umount|check|diff) ]] ||
    arguments+=('--fold[fold runs of like names]' '--no-fold[list every name]')
  _arguments -s -S {-h,--help}'[show help]' $arguments
}

_stfs "$@"
