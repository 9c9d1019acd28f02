# shellcheck shell=bash
# Shared by the scripts, which source it. It moves to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

die() {
    echo "error: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Refreshes the package lists, once in a run.
apt_update() {
    [ -n "${APT_IS_FRESH:-}" ] || as_root apt-get update -qq
    APT_IS_FRESH=1
}

# Installs those of the Debian packages that are missing, saying so first.
need_packages() {
    have apt-get || die "this is not Debian or Ubuntu; install what these packages provide: $*"
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ "${#missing[@]}" = 0 ] && return
    echo "Installing with apt-get: ${missing[*]}"
    apt_update
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
    have cargo || die "cargo is missing; install Rust 1.100 or newer"
    have cc || need_packages gcc libc6-dev
}

# conda_create FOLDER PACKAGE...: all of it or nothing.
conda_create() {
    micromamba create -q -y --override-channels -c conda-forge -p "$@" ||
        { rm -rf "$1" && die "cannot install ${*:2}"; }
}
