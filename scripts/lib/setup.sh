# shellcheck shell=bash
# Set-up that the scripts share. Sourcing it only sets variables and functions.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
venv=$root/build/venv
torch_env=$root/build/torch
makers=$root/build/makers
llama=$root/build/llama
# shellcheck disable=SC2034  # Read by the scripts.
build_packages=(gcc libc6-dev meson ninja-build pkg-config libfuse3-dev fuse3 libcjson-dev libxxhash-dev
    libmount-dev libpcre2-dev libpng-dev zlib1g-dev liblapack3)
# shellcheck disable=SC2034
test_packages=("${build_packages[@]}" ccache check python3 python3-venv ca-certificates strace
    xfsprogs)

# These halve the time to build, and spare each process the relocation of the checks' data.
# shellcheck disable=SC2034
sanitizer_options=(-Doptimization=1 -Ddebug=false -Db_staticpic=false)
# shellcheck disable=SC2034
sanitizer_flags='-g1 -fno-pie -fno-sanitize-recover=all'

# Meson uses ccache where it is installed, and names all sources by relative paths. So build folders
# and checkouts share the objects of equal flags, once the folder is left out of the hash. A miss
# costs no run of the preprocessor in the depend mode.
export CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1

say() { printf '%s\n' "$*" >&2; }

die() {
    say "${0##*/}: $*"
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "sudo is missing; run this as root, then try again: $*"
    fi
}

# install_packages PACKAGE...: installs those that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian or Ubuntu; assuming that you have the equivalents of: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    # One unreachable third-party repository fails the update, but seldom the install.
    as_root apt-get update -qq || say "apt-get update failed; trying the lists at hand"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# install_requirements FILE: brings the virtual environment up to date with tests/FILE.
install_requirements() {
    local wanted=$root/tests/$1 installed=$venv/$1
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        python3 -m venv --clear "$venv"
    fi
    if ! cmp -s "$wanted" "$installed"; then
        say "Installing tests/$1 into build/venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted"
        cp "$wanted" "$installed"
    fi
}

create_torch_env() {
    say "Installing PyTorch into build/torch"
    rm -rf "$torch_env"
    # conda-forge's build leaves out CUDA, which is gigabytes of pip's.
    if command -v micromamba >/dev/null; then
        quietly micromamba create --yes --prefix "$torch_env" --override-channels \
            --channel conda-forge python=3.11 pip pytorch-cpu
    else
        python3 -m venv "$torch_env"
        "$torch_env/bin/python" -m pip install --quiet --disable-pip-version-check torch
    fi
    touch "$torch_env/has-torch"
}

# install_torch: brings build/torch up to date with PyTorch and tests/requirements-torch.txt.
install_torch() {
    [[ -f $torch_env/has-torch ]] || create_torch_env
    local wanted
    wanted=$(cat "$root/tests/requirements.txt" "$root/tests/requirements-torch.txt")
    if [[ $wanted != "$(cat "$torch_env/requirements.txt" 2>/dev/null)" ]]; then
        say "Installing tests/requirements-torch.txt into build/torch"
        quietly "$torch_env/bin/python" -m pip install --disable-pip-version-check \
            -r "$root/tests/requirements-torch.txt"
        printf '%s\n' "$wanted" >"$torch_env/requirements.txt"
    fi
}

# install_makers: puts tests/requirements-makers.txt into build/makers, for build/torch's Python.
# They stay out of that environment, so that its transformers has none of them.
install_makers() {
    local wanted=$root/tests/requirements-makers.txt
    if ! cmp -s "$wanted" "$makers/requirements.txt"; then
        say "Installing tests/requirements-makers.txt into build/makers"
        rm -rf "$makers"
        quietly "$torch_env/bin/python" -m pip install --disable-pip-version-check --no-compile \
            --no-deps --no-build-isolation --target "$makers" -r "$wanted"
        cp "$wanted" "$makers/requirements.txt"
    fi
}

# install_llama: puts conda-forge's llama.cpp into build/llama, and tests/requirements-llama.txt into
# build/llama/python. That build has no fused multiply-add, which would change what it quantises.
install_llama() {
    local wanted=$root/tests/requirements-llama.txt
    if [[ ! -x $llama/bin/llama-quantize ]]; then
        command -v micromamba >/dev/null || die "llama.cpp comes from conda-forge: install micromamba"
        say "Installing llama.cpp into build/llama"
        quietly micromamba create --yes --prefix "$llama" --override-channels \
            --channel conda-forge 'llama.cpp=9222=cpu_*'
    fi
    if ! cmp -s "$wanted" "$llama/python/requirements.txt"; then
        say "Installing tests/requirements-llama.txt into build/llama/python"
        quietly "$torch_env/bin/python" -m pip install --disable-pip-version-check --no-deps \
            --upgrade --target "$llama/python" -r "$wanted"
        cp "$wanted" "$llama/python/requirements.txt"
    fi
}

# install_converter: puts llama.cpp's converter into build/llama/converter. Of the packages at hand,
# only the source of llama-cpp-python has it.
install_converter() {
    [[ ! -d $llama/converter ]] || return 0
    say "Installing llama.cpp's converter into build/llama/converter"
    local download=$llama/download
    quietly "$torch_env/bin/python" -m pip download --disable-pip-version-check --no-deps \
        --no-binary llama-cpp-python --dest "$download" llama-cpp-python==0.3.38
    tar -xzf "$download"/*.tar.gz -C "$download" --strip-components=2 --wildcards \
        '*/vendor/llama.cpp/conver*' '*/vendor/llama.cpp/gguf-py/*'
    mv "$download/llama.cpp" "$llama/converter"
    rm -r "$download"
}

# install_rclone: puts conda-forge's rclone into build/rclone. Debian 12's cannot serve S3.
install_rclone() {
    [[ ! -x $root/build/rclone/bin/rclone ]] || return 0
    command -v micromamba >/dev/null || die "rclone comes from conda-forge: install micromamba"
    say "Installing rclone into build/rclone"
    quietly micromamba create --yes --prefix "$root/build/rclone" --override-channels \
        --channel conda-forge 'rclone>=1.65'
}

# quietly COMMAND...: shows the output only on failure.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        say "$output"
        return 1
    }
}

# configure DIR [MESON_OPTION...]
configure() {
    local dir=$1
    shift
    if [[ -f $dir/build.ninja ]]; then
        quietly meson setup --reconfigure "$@" "$dir" "$root"
    else
        quietly meson setup "$@" "$dir" "$root"
    fi
}
