# shellcheck shell=bash
# Shared by scripts/bench and bench/lint, which source it. It moves to the root of the checkout.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

# need_python NAME PACKAGE...: the virtual environment target/bench/NAME, with these packages.
need_python() {
    local folder=target/bench/$1
    shift
    [ "$(cat "$folder/packages" 2>/dev/null)" = "$*" ] && return
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    echo "Installing with pip into $folder: $*"
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install -q --disable-pip-version-check "$@"
    echo "$*" >"$folder/packages"
}

# Gives the benchmarks the product's versions of all dependencies. Cargo adds those of the peers.
seed_lock_file() {
    [ bench/Cargo.lock -nt Cargo.lock ] || cp Cargo.lock bench/Cargo.lock
}
