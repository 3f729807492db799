# shellcheck shell=bash
# What each job needs of the system. Sourced by tools/quickstart and tools/check.

# The names are the same in Debian 12 and 13.
declare -A packages=(
    [build]="g++ cmake ninja-build pkg-config libibverbs-dev librdmacm-dev libboost-dev libfmt-dev
             libspdlog-dev libexpected-dev libdeflate-dev libcli11-dev nlohmann-json3-dev
             libtomlplusplus-dev"
    [demo]="perftest ibverbs-utils"
    [test]="catch2 python3 perftest ibverbs-utils rdmacm-utils iproute2 nftables tshark
            ethtool prometheus-node-exporter"
    [slow]="clang-19 libclang-rt-19-dev valgrind gdb git dpkg-dev file man-db
            ucx-utils libfabric-bin openmpi-bin libopenmpi-dev libjemalloc2 libtcmalloc-minimal4"
    [fuzz]="clang-19 libclang-rt-19-dev"
    [interop]="qemu-system-x86 xz-utils zstd"
    [lint]="clang-format-19 clang-tidy-19 shellcheck flake8 mypy"
    [debian13]="debootstrap debian-archive-keyring"
    [aarch64]="cmake ninja-build pkg-config python3 g++-aarch64-linux-gnu qemu-user-static"
)

# The same for a system without apt, by the projects' own names.
declare -A software=(
    [build]="GCC 12 or Clang 19, or later, with libstdc++.a; CMake 3.25; Ninja; pkg-config;
and the development files of rdma-core 39 to 65 (libibverbs, librdmacm), Boost 1.74 (headers),
fmt 9, spdlog 1.10, tl-expected, libdeflate, CLI11 2.1, nlohmann-json 3 and toml++ 3.3"
    [demo]="perftest"
    [test]="Catch2 2.13 or 3, and Python 3.9; tests are skipped if they miss perftest, rdma-core's
example programs, iproute2, nftables, tshark, ethtool or node_exporter"
    [slow]="Clang 19 with its sanitizers, Valgrind, GDB, Git, man, UCX, libfabric and Open MPI"
    [fuzz]="Clang 19 with libFuzzer, as clang-19 and clang++-19"
    [interop]="an x86-64 Debian host"
    [lint]="clang-format-19, clang-tidy-19, ShellCheck, flake8 and mypy"
    [debian13]="debootstrap, and Debian's archive keyring"
    [aarch64]="a Debian host"
)

# usage: as_root COMMAND...
as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "There is no sudo here. As root, run: $*" >&2
        return 1
    fi
}

# Ubuntu 22.04 and Debian 11 have an older CMake, as well as compilers and libraries that are too old.
refuse_old_system() {
    local version
    version=$(apt-cache show --no-all-versions cmake 2>/dev/null | sed -n 's/^Version: //p;T;q')
    if [[ $version ]] && dpkg --compare-versions "$version" lt 3.25; then
        echo "This system's packages are too old to build urxe (CMake $version, not 3.25)." >&2
        echo "Use the archive, which is built on Debian 12: see docs/install.md." >&2
        return 1
    fi
}

# usage: install_packages JOB...
install_packages() {
    local job package missing=()
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt here, so nothing is installed for you. You need at least:" >&2
        for job in $(printf '%s\n' "$@" | sort -u); do
            echo "- ${software[$job]//$'\n'/$'\n'  }" >&2
        done
        return
    fi
    for package in $(for job; do xargs -n 1 <<<"${packages[$job]}"; done | sort -u); do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -x installed >/dev/null || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}"
    # One unreachable source should not stop packages that come from another.
    as_root apt-get update -qq || true
    refuse_old_system || return
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 \
        "${missing[@]}" >/dev/null
}

# After a run through sudo, gives what was built to the tree's owner, who could not build on it.
return_builds_to_owner() {
    if ((EUID == 0)) && [[ ${SUDO_UID:-} == "$(stat --format %u .)" ]]; then
        find . -maxdepth 1 -type d \( -name build -o -name 'build-*' -o -name .mypy_cache \) \
            -exec chown --recursive --no-dereference --reference . {} +
    fi
}
