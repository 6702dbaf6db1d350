#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing. Usage: system-packages.sh runtime|development|nano
set -euo pipefail

case "${1:-}" in
runtime)
    wanted=(gstreamer1.0-{plugins-base,plugins-good,plugins-bad,libav} gir1.2-gst-plugins-base-1.0
        libgirepository1.0-dev libcairo2-dev pkg-config gcc python3-dev python3-venv)
    ;;
development)
    wanted=(gstreamer1.0-{plugins-ugly,tools} gir1.2-gst-rtsp-server-1.0 ffmpeg git shellcheck
        chromium mosquitto libfaketime prometheus)
    ;;
nano)
    wanted=(qemu-user-static)
    ;;
*)
    echo "Usage: $0 runtime|development|nano" >&2
    exit 2
    ;;
esac

if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Install your system's versions of: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
