# shellcheck shell=bash
# Shared by the checks of other platforms, which source it after lib.sh.

# The checks judge a fresh start, whatever the caller has set.
unset "${!OCLBUILD_@}" "${!OCL_ICD_@}" OPENCL_DYLIB_PATH RUSTFLAGS

have cc || need_packages gcc libc6-dev
scripts/fetch cross-rust
downloads=$(realpath downloads)
export PATH=$downloads/cross-rust/bin:$PATH RUSTC=$downloads/cross-rust/bin/rustc
export CARGO_TARGET_DIR=$PWD/target/cross CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
# What rustc needs to link for the target.
flags=()

# start TARGET: sets $target, $built and the empty folder $scratch, which is kept afterwards.
start() {
    target=$1
    built=$CARGO_TARGET_DIR/$target/debug
    scratch=$CARGO_TARGET_DIR/$target/check
    log=$scratch/log
    rm -rf "$scratch"
    mkdir -p "$scratch"
}

# cross_compile ARGUMENT...: `cargo build` for the target, with the example among the packages.
# It sets $cross_out to the example's OUT_DIR.
cross_compile() {
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
        cargo build --locked --ignore-rust-version --target "$target" \
        --message-format json-render-diagnostics -p example-app "$@" >"$scratch/artifacts" || return
    # shellcheck disable=SC2034 # The checks read it.
    cross_out=$(grep -oE '[^"]*/example-app-[0-9a-f]+/out' "$scratch/artifacts")
}

# link SOURCE EXECUTABLE CRATE...: a program of one file, on the crates that cross_compile built.
link() {
    local crate externs=()
    for crate in "${@:3}"; do
        externs+=(--extern "$crate=$(grep -oE "[^\"]*/$target/[^\"]*/lib$crate(-[0-9a-f]+)?\.rlib" "$scratch/artifacts")")
    done
    rustc --edition 2024 --target "$target" "${flags[@]}" "${externs[@]}" -o "$2" "$1" \
        -L "$built/deps" -L "dependency=$CARGO_TARGET_DIR/debug/deps"
}

# step TITLE COMMAND...: runs a command that must succeed, and keeps what it prints for `expect`.
step() {
    echo "$1"
    "${@:2}" &>"$log" || { cat "$log" && die "this step failed"; }
}

# expect COUNT PATTERN: so many lines of the last step's output must match.
expect() {
    local found
    found=$(grep -caE -- "$2" "$log") || true
    [ "$found" = "$1" ] || { cat "$log" && die "expected $1 lines with '$2', and found $found"; }
    sed -nE "\%$2%s/^/    /p" "$log"
}

# expect_example ORIGIN: the example had all its programs from there, and drew the right image.
expect_example() {
    expect 3 "^(julia|filters/blur|filters/vignette) +$1"
    expect 1 '^all [0-9]+ pixels match the CPU'
}
