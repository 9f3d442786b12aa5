# shellcheck shell=bash
# Writes a tiny model with the shell alone, so that trying stfs needs no Python.

# f32_values COUNT: little-endian floats that cycle through 0.5, 1, -1, 2 and -0.25.
f32_values() {
    local high_halves=('\x00\x3f' '\x80\x3f' '\x80\xbf' '\x00\x40' '\x80\xbe') i
    for ((i = 0; i < $1; i++)); do
        printf '\x00\x00%b' "${high_halves[i % ${#high_halves[@]}]}"
    done
}

# write_demo_model FILE
write_demo_model() {
    local header='{"__metadata__":{"format":"pt"}' offset=0 tensor name shape end length
    for tensor in embed.weight:8,4 layers.0.bias:4 layers.0.weight:4,4 model_ema.embed.weight:8,4; do
        name=${tensor%:*} shape=${tensor#*:}
        end=$((offset + 4 * ${shape//,/*}))
        header+=",\"$name\":{\"dtype\":\"F32\",\"shape\":[$shape],\"data_offsets\":[$offset,$end]}"
        offset=$end
    done
    header+='}'
    length=$(((${#header} + 7) / 8 * 8))
    {
        printf '%b' "$(printf '\\x%02x' $((length % 256)) $((length / 256)) 0 0 0 0 0 0)"
        printf '%-*s' "$length" "$header"
        f32_values $((offset / 4))
    } >"$1"
}
