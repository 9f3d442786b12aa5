#compdef stfs
# `stfs --complete` knows the commands, their options and the tensors.

_stfs() {
  local -a offers whole unfinished
  local offer text result=1
  offers=(${(f)"$(${(Q)words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})
  for offer in ${offers[1,-2]}; do
    text=${offer%%$'\t'*}
    offer=${${text//\\/\\\\}//:/\\:}${${offer#"$text"}/$'\t'/:}
    if [[ $text == *[=./] ]]; then unfinished+=($offer); else whole+=($offer); fi
  done
  _describe argument whole -- unfinished -S '' && result=0
  if [[ $offers[-1] == files* ]]; then
    compset -P "${(b)offers[-1]#*$'\t'}"
    _files && result=0
  fi
  return result
}

_stfs "$@"
