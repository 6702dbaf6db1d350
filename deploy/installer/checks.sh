# shellcheck shell=bash disable=SC2034,SC2154
# Finding out what this machine is, and whether it will do. Changes nothing.

fail() {
    echo "Stopped: $*" >&2
    exit 1
}

find_board() {
    local release
    [[ -r $root/etc/nv_tegra_release ]] ||
        fail "This machine is not a Jetson. For other Linux machines, see docs/install.md."
    release=$(sed -nE '1s/.*R([0-9]+).*REVISION: ([0-9.]+).*/\1.\2/p' "$root/etc/nv_tegra_release")
    board_name=$(tr -d '\0' <"$root/proc/device-tree/model")
    case $release in
    32.7.*)
        target=nano base=nvcr.io/nvidia/l4t-base:r32.7.1 disk_gb=8
        ;;
    36.4.* | 36.5.*)
        target=orin disk_gb=27
        base=nvcr.io/nvidia/l4t-jetpack:r36.4.0@sha256:34ccf0f3b63c6da9eee45f2e79de9bf7fdf3beda9abfd72bbf285ae9d40bb673
        ;;
    *)
        fail "$board_name runs Jetson Linux $release, which is not supported." \
            "Flash JetPack 4.6.1 or later on a Nano, or JetPack 6.1 or 6.2 on an Orin Nano."
        ;;
    esac
    echo "Found $board_name, with Jetson Linux $release."
}

check_docker() {
    command -v docker >/dev/null ||
        fail "Docker is not installed. Run: sudo apt-get install docker.io nvidia-container"
    docker info >/dev/null 2>&1 ||
        fail "Docker does not answer. Run this with sudo, or: sudo systemctl start docker"
    command -v nvidia-container-runtime >/dev/null ||
        fail "NVIDIA's container runtime is not installed. Run: sudo apt-get install nvidia-container"
}

# A Nano lends its own CUDA and TensorRT to the container; an Orin, only its drivers.
check_jetpack() {
    local libraries=$root/usr/lib/aarch64-linux-gnu
    if [[ $target == nano && ! -e $libraries/libnvinfer.so.8 ]]; then
        fail "TensorRT is not installed on this board. Run: sudo apt-get install nvidia-jetpack"
    elif [[ $target == orin && ! -e $libraries/nvidia/libnvdla_compiler.so ]]; then
        fail "A library that TensorRT needs is missing. Run: sudo apt-get install nvidia-l4t-dla-compiler"
    fi
}

check_memory() {
    local megabytes
    megabytes=$(awk '/^(MemTotal|SwapTotal):/ { sum += $2 } END { print int(sum / 1024) }' "$root/proc/meminfo")
    ((megabytes >= 3700)) ||
        fail "There are $megabytes MB of memory and swap, and building an engine needs about 4000. Add a swap file."
}

check_disk() {
    local free_gb needed_gb=$disk_gb
    # An earlier image shares its large layers with the new one.
    [[ -z $(image_id current) ]] || needed_gb=4
    free_gb=$(df -Pk "$(docker info --format '{{.DockerRootDir}}')" | awk 'NR == 2 { print int($4 / 1048576) }')
    ((free_gb >= needed_gb)) ||
        fail "Docker has $free_gb GB free and needs $needed_gb. Free some space, or use a larger card or an SSD."
}

# Only reported: on a weak supply, the faster mode switches the board off.
check_power_mode() {
    local mode
    mode=$(nvpmodel -q 2>/dev/null | sed -n 's/^NV Power Mode: *//p') || true
    case $mode in
    5W | 7W | "") echo "Warning: the power mode is ${mode:-unknown}. With a full power supply, run: sudo nvpmodel -m 0" ;;
    *) echo "The power mode is $mode." ;;
    esac
}

check_bundle() {
    [[ $(cat "$here/bundle-board") == "$target" ]] ||
        fail "This bundle is for the $(cat "$here/bundle-board") board. Make one on a board like this one."
    echo "Checking the bundle..."
    (cd "$here" && sha256sum --check --quiet SHA256SUMS) ||
        fail "The bundle is damaged. Copy it to the stick again."
}
