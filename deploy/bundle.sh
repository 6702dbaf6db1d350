#!/usr/bin/env bash
# On a board where Fracas is installed, packs it for boards of the same kind that have no internet.
# Usage: sudo bash bundle.sh /media/stick/fracas
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=${FRACAS_ROOT:-}

# shellcheck source=deploy/installer/checks.sh
source "$here/installer/checks.sh"

(($# == 1)) || fail "Name one new folder, such as /media/stick/fracas."
bundle=$1
[[ ! -e $bundle ]] || fail "$bundle exists. Name a new folder."
find_board
check_docker
docker tag fracas:current fracas:bundle || fail "There is no image to pack. Run install.sh first."

mkdir -p "$bundle"
cp -r "$here"/{install.sh,installer,fracas,fracas.service} "$bundle"
echo "$target" >"$bundle/bundle-board"
# In parts, because a stick formatted as FAT32 holds no file over 4 GB.
docker save fracas:bundle | gzip -1 | split --bytes 2G - "$bundle/image.tar.gz."
docker rmi fracas:bundle
sums=$(cd "$bundle" && find . -type f -exec sha256sum {} +)
echo "$sums" >"$bundle/SHA256SUMS"
sync "$bundle"/image.tar.gz.* "$bundle/SHA256SUMS"
echo "Done. On each board, run: sudo bash $bundle/install.sh"
