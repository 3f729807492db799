# shellcheck shell=bash
# The Debian packages that each job needs. Sourced by tools/quickstart and tools/check.

declare -A packages=(
    [build]="g++ cmake ninja-build pkg-config libibverbs-dev librdmacm-dev libboost-dev libfmt-dev
             libspdlog-dev libexpected-dev libdeflate-dev libcli11-dev nlohmann-json3-dev
             libtomlplusplus-dev"
    [demo]="perftest ibverbs-utils"
    [test]="catch2 python3 perftest ibverbs-utils rdmacm-utils iproute2 nftables tshark
            ethtool"
    [slow]="clang-19 libclang-rt-19-dev valgrind gdb git dpkg-dev file man-db
            ucx-utils libfabric-bin openmpi-bin libopenmpi-dev libjemalloc2 libtcmalloc-minimal4"
    [fuzz]="clang-19 libclang-rt-19-dev"
    [interop]="qemu-system-x86 xz-utils zstd"
    [lint]="git clang-format-19 clang-tidy-19 shellcheck flake8 mypy"
)

# usage: install_packages JOB...
install_packages() {
    local job package missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian: going on in the hope that these are installed:" >&2
        for job; do xargs <<<"${packages[$job]}" >&2; done
        return
    fi
    for job; do
        for package in ${packages[$job]}; do
            dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
                grep -qx installed || missing+=("$package")
        done
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}"
    # One unreachable source should not stop packages that come from another.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 \
        "${missing[@]}" >/dev/null
}
