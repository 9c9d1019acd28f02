# shellcheck shell=bash
# Unpacks packages without installing them. The fetch scripts source it after lib.sh, fill the
# folder $new, and move that into downloads/ when it is complete.

libraries=usr/lib/x86_64-linux-gnu

# apt_in SUITE ARGUMENT...: apt-get for one suite of Debian, as on a machine with nothing installed.
# SUITE/ARCHITECTURE, such as bookworm/arm64, gives the packages of another architecture.
apt_in() {
    local state=$work/apt-$1 mirror
    local options=(-qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state"
        -o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true)
    [[ $1 != */* ]] || options+=(-o "APT::Architecture=${1#*/}" -o "APT::Architectures=${1#*/}")
    if [ ! -d "$state" ]; then
        # shellcheck disable=SC2016 # apt expands the field.
        local ask=(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian')
        [ -n "$("${ask[@]}")" ] || apt_update
        mirror=$("${ask[@]}" | sed -n 1p)
        [ -n "$mirror" ] || die "these packages are Debian's, and apt knows no mirror of Debian"
        mkdir -p "$state/lists/partial" "$state/archives/partial"
        echo "deb $mirror ${1%/*} main non-free" >"$state/sources.list"
        apt-get "${options[@]}" update
    fi
    apt-get "${options[@]}" "${@:2}"
}

# unpack SUITE PACKAGE...: the packages alone.
unpack() {
    local folder
    folder=$(mktemp -d "$work/debs-XXXXXX")
    (cd "$folder" && apt_in "$1" download "${@:2}")
    printf '%s\0' "$folder"/*.deb | xargs -0 -P 2 -I {} dpkg -x {} "$new"
}

# unpack_all SUITE PACKAGE...: the packages and every library that they need.
unpack_all() {
    local needed
    needed=$(apt_in "$1" install --simulate --no-install-recommends "${@:2}" |
        awk '$1 == "Inst" && $2 ~ /^(lib|zlib|ocl-icd)/ && $2 !~ /-dev$/ { print $2 }')
    # The oldest suite runs on this machine's own C library.
    [ "$1" != bookworm ] || needed=$(grep -vx libc6 <<<"$needed")
    # shellcheck disable=SC2086 # One package to a word.
    unpack "$@" $needed
}

# launcher FILE COMMAND [VARIABLE=VALUE...]: a script that runs COMMAND on the unpacked libraries.
# In both, $root is the folder of the download.
launcher() {
    local start="LD_LIBRARY_PATH=\"\$path\""
    [ ! -e "$new/$libraries/libc.so.6" ] ||
        start="\"\$root/$libraries/ld-linux-x86-64.so.2\" --library-path \"\$path\""
    mkdir -p "$new/bin"
    cat >"$new/bin/$1" <<EOF
#!/bin/sh
root=\$(cd "\$(dirname "\$0")/.." && pwd)
path=\$root/$libraries:\$root/$libraries/intel-opencl:\$root/lib/x86_64-linux-gnu
exec env ${*:3} $start $2 "\$@"
EOF
    chmod +x "$new/bin/$1"
}

# conda_files PACKAGE PATH: one file or folder of a package, without what the package depends on.
conda_files() {
    have micromamba || die "$1 comes from conda-forge; install micromamba"
    conda_create "$work/conda" --no-deps --always-copy "$1"
    mkdir -p "$new/$(dirname "$2")"
    mv "$work/conda/$2" "$new/$2"
    rm -rf "$work/conda"
}

have apt-get || die "these downloads are Debian's packages; docs/targets.md says what to install"
mkdir -p downloads
work=$(mktemp -d "$PWD/downloads/.fetch-XXXXXX")
trap 'rm -rf "$work"' EXIT
new=$work/new
