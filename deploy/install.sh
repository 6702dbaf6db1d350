#!/usr/bin/env bash
# From a flashed Jetson to a running service. Run it again to upgrade.
set -euo pipefail

usage() {
    cat <<'END'
Usage: sudo bash install.sh [OPTION...]

  --camera ADDRESS    A camera for the first configuration; repeat it for more.
                      Left out, you are asked, which keeps passwords out of the shell's history.
  --listen HOST:PORT  For the first configuration. 0.0.0.0:8470 opens the console to the network.
  --time-zone ZONE    Such as Europe/Madrid. Left out, the board's own is kept.
  --time-server HOST  An NTP server that the board can reach. Left out, the router.
  --rollback          Go back to the version before the last upgrade.
  --dry-run           Check the board and say what would change, but change nothing.
  --yes               Do not ask before making the changes.
END
}

here=$(cd "$(dirname "$0")" && pwd)
# Tests point this at a made-up board.
root=${FRACAS_ROOT:-}
CONFIGURATION=/etc/fracas/fracas.yaml
TIME_SETTINGS=/etc/systemd/timesyncd.conf.d/fracas.conf
LOG_SETTINGS=/etc/systemd/journald.conf.d/fracas.conf
cameras=() listen="" time_zone="" time_server="" rollback=false dry_run=false confirmed=false
steps=()

# shellcheck source=deploy/installer/checks.sh
source "$here/installer/checks.sh"
# shellcheck source=deploy/installer/changes.sh
source "$here/installer/changes.sh"

image_id() {
    docker image inspect --format '{{.Id}}' "fracas:$1" 2>/dev/null || true
}

read_options() {
    while (($#)); do
        case $1 in
        --camera | --listen | --time-zone | --time-server) (($# > 1)) || fail "$1 needs a value." ;;&
        --camera) cameras+=("$2") && shift ;;
        --listen) listen=$2 && shift ;;
        --time-zone) time_zone=$2 && shift ;;
        --time-server) time_server=$2 && shift ;;
        --rollback) rollback=true ;;
        --dry-run) dry_run=true ;;
        --yes) confirmed=true ;;
        --help | -h) usage && exit ;;
        # Not repeated back: a stray word here is most often an address with its password.
        *) usage >&2 && fail "One of the options is not known." ;;
        esac
        shift
    done
    [[ -z $time_zone || -f $root/usr/share/zoneinfo/$time_zone ]] ||
        fail "There is no time zone $time_zone. See: timedatectl list-timezones"
    [[ $listen =~ ^([[:alnum:].-]+:[0-9]+)?$ ]] || fail "--listen takes HOST:PORT, such as 0.0.0.0:8470."
    [[ $time_server =~ ^[[:alnum:].:-]*$ ]] || fail "--time-server takes one host name or IP address."
}

ask_for_cameras() {
    local address
    while [[ -t 0 ]] && read -rp "Camera address, such as rtsp://user:password@host/path (Enter when done, or to add them in the console): " address; do
        [[ -n $address ]] || break
        cameras+=("$address")
    done
}

plan() {
    steps+=("$1")
    echo "  - $2"
}

plan_time() {
    [[ -z $time_zone ]] || plan set_time_zone "set the time zone to $time_zone"
    if [[ -z $time_server && ! -e $root$TIME_SETTINGS ]]; then
        time_server=$(ip route show default | awk '$2 == "via" { print $3; exit }')
        [[ -n $time_server ]] ||
            echo "  (There is no router to ask for the time, and the board has no clock battery: give --time-server.)"
    fi
    [[ -z $time_server ]] || plan set_time_server "take the time from $time_server, as the board has no clock battery"
}

plan_installation() {
    check_jetpack
    check_memory
    check_disk
    check_power_mode
    [[ ! -e $here/bundle-board ]] || check_bundle
    if [[ ! -e $root$CONFIGURATION ]]; then
        ((${#cameras[@]})) || $dry_run || ask_for_cameras
    elif ((${#cameras[@]})) || [[ -n $listen ]]; then
        fail "$CONFIGURATION exists, and is never overwritten. Change it there, and leave out --camera and --listen."
    fi
    echo "The time zone is $(cat "$root/etc/timezone" 2>/dev/null || echo unknown). The installer will:"
    plan_time
    [[ -e $root$LOG_SETTINGS ]] || plan cap_logs "keep the system's logs, capped at 200 MB"
    [[ $(docker info --format '{{.DefaultRuntime}}') == nvidia ]] ||
        plan set_docker_runtime "make nvidia Docker's default runtime and restart Docker, with its containers"
    if [[ -e $here/bundle-board ]]; then
        plan load_image "load the image from this bundle"
    else
        plan build_image "build the image, which needs the internet and can take an hour"
    fi
    [[ -e $root$CONFIGURATION ]] || plan write_configuration "write $CONFIGURATION"
    plan install_files "install the fracas command and service; /var/lib/fracas is left as it is"
    plan try_image "check the new version on this board and build its engine, which takes minutes"
    plan switch_image "switch to it, keeping the version before for --rollback"
}

plan_rollback() {
    [[ -n $(image_id previous) ]] || fail "There is no earlier version on this board."
    echo "The installer will:"
    plan swap_images "go back to the version before; settings and data are left as they are"
}

read_options "$@"
find_board
[[ -n $root ]] || ((EUID == 0)) || fail "Run this with sudo."
check_docker
if $rollback; then plan_rollback; else plan_installation; fi
plan start_service "start the service, now and after every power cut"

if $dry_run; then
    echo "This was a dry run. Nothing was changed."
    exit
fi
if ! $confirmed; then
    read -rp "Go ahead? [y/N] " answer || true
    [[ ${answer:-} == [yY]* ]] || fail "Nothing was changed. Answer y, or add --yes."
fi
for step in "${steps[@]}"; do
    "$step"
done
