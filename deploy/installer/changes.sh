# shellcheck shell=bash disable=SC2154
# Everything that the installer changes. Each step can be repeated.

# Writes standard input to a file, which is whole or absent after a power cut.
put() {
    local file=$root$1 mode=$2
    mkdir -p "$(dirname "$file")"
    (umask 077 && cat >"$file.partial")
    chmod "$mode" "$file.partial"
    sync "$file.partial"
    mv "$file.partial" "$file"
}

set_time_zone() {
    timedatectl set-timezone "$time_zone"
}

set_time_server() {
    printf '[Time]\nNTP=%s ntp.ubuntu.com\n' "$time_server" | put "$TIME_SETTINGS" 644
    timedatectl set-ntp true
    systemctl restart systemd-timesyncd
}

cap_logs() {
    printf '[Journal]\nStorage=persistent\nSystemMaxUse=200M\n' | put "$LOG_SETTINGS" 644
    systemctl restart systemd-journald
}

set_docker_runtime() {
    local settings
    settings=$(
        python3 - "$root/etc/docker/daemon.json" <<'END'
import json, os, sys
text = open(sys.argv[1]).read() if os.path.exists(sys.argv[1]) else ""
settings = json.loads(text.strip() or "{}")
settings.setdefault("runtimes", {}).setdefault("nvidia", {"path": "nvidia-container-runtime"})
settings["default-runtime"] = "nvidia"
print(json.dumps(settings, indent=4))
END
    ) || fail "/etc/docker/daemon.json is not valid JSON. Mend it, and run this again."
    put /etc/docker/daemon.json 644 <<<"$settings"
    systemctl restart docker
}

# Docker 28's bridge network needs iptable_raw, which JetPack 6's kernel lacks.
build_image() {
    DOCKER_BUILDKIT=0 docker build --network host --file "$here/../Dockerfile.jetson" --tag fracas:new \
        --build-arg "TARGET=$target" --build-arg "BASE=$base" "$here/.." ||
        fail "The build failed; the lines above say why. It needs the internet and a correct date."
}

load_image() {
    cat "$here"/image.tar.gz.* | docker load
    docker tag fracas:bundle fracas:new
    docker rmi fracas:bundle
}

first_configuration() {
    local number=0 camera
    echo "# Every setting is explained in docs/fracas.yaml. The service follows changes to this file."
    [[ -z $listen ]] || echo "listen: $listen"
    if ((${#cameras[@]})); then echo "cameras:"; else echo "cameras: []"; fi
    for camera in "${cameras[@]}"; do
        number=$((number + 1))
        # Quoted for YAML, with anything that looks like a secret's placeholder escaped.
        camera=$(sed -e "s/'/''/g" -e 's/[$]{/$&/g' <<<"$camera")
        printf "  - name: camera-%s\n    source: '%s'\n" "$number" "$camera"
    done
}

write_configuration() {
    first_configuration | put "$CONFIGURATION" 600
}

install_files() {
    mkdir -p "$root/var/lib/fracas"
    chmod 700 "$root/var/lib/fracas"
    put /etc/fracas/board 644 <<<"$board_name"
    [[ -e $root/etc/fracas/secrets.env ]] ||
        put /etc/fracas/secrets.env 600 <<<"# NAME=value lines, for use as \${NAME} in fracas.yaml"
    put /usr/local/bin/fracas 755 <"$here/fracas"
    put /etc/systemd/system/fracas.service 644 <"$here/fracas.service"
}

# The running service is left alone until the new image has shown that it works here.
try_image() {
    (cd "$root/var/lib/fracas" && FRACAS_IMAGE=fracas:new bash "$here/fracas" doctor --config "$CONFIGURATION") ||
        fail "The new version failed its checks, so it was not started. Mend what is named above, and run this again."
}

switch_image() {
    local current
    current=$(image_id current)
    if [[ -n $current && $current != "$(image_id new)" ]]; then
        local retired
        retired=$(image_id previous)
        docker tag fracas:current fracas:previous
        [[ -z $retired || $retired == "$(image_id new)" ]] || docker rmi "$retired" || true
    fi
    docker tag fracas:new fracas:current
    docker rmi fracas:new
}

swap_images() {
    local current
    current=$(image_id current)
    docker tag fracas:previous fracas:current
    docker tag "$current" fracas:previous
}

start_service() {
    systemctl daemon-reload
    systemctl enable docker fracas
    systemctl restart fracas
    local health
    for _ in {1..45}; do
        sleep 2
        health=$(docker exec fracas sh -c 'curl --silent --insecure --noproxy "*" "$FRACAS_HEALTH_URL"' 2>/dev/null) || true
        if [[ $health == *'"status":"ok"'* ]]; then
            echo "Fracas is watching every camera. To follow its alerts: sudo journalctl -fu fracas"
        elif [[ $health == *"No camera is set up"* ]]; then
            echo "Fracas is running, but watches NOTHING until you add cameras under Setup in its console."
        else
            continue
        fi
        [[ $health != *"nobody to tell"* ]] || echo "It has nobody to tell yet: add a destination, or keep a console open."
        echo "The console is on port 8470. Log in as admin: sudo cat /var/lib/fracas/first-password.txt"
        return
    done
    fail "Fracas is installed, but is not watching every camera: ${health:-it does not answer}." \
        "It keeps trying. See why with: sudo journalctl -u fracas"
}
