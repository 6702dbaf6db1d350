# For those who manage their containers with Compose, in place of install.sh's systemd service.
# It expects the image fracas:current, and /etc/fracas/fracas.yaml.
services:
  fracas:
    image: fracas:current
    pull_policy: never
    restart: unless-stopped
    init: true
    # Time to finish open clips.
    stop_grace_period: 60s
    # Remove this line on a machine without an NVIDIA GPU.
    runtime: nvidia
    # Keeps the API on this machine's loopback, and lets cameras be reached as the host does.
    network_mode: host
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    group_add: [video]
    env_file: /etc/fracas/secrets.env
    volumes:
      # The console's Setup page writes here. Add :ro to forbid that.
      - /etc/fracas:/etc/fracas
      - /etc/localtime:/etc/localtime:ro
      - /var/lib/fracas:/var/lib/fracas
      # On a Jetson; the last is for CSI cameras.
      # - /etc/nv_tegra_release:/etc/nv_tegra_release:ro
      # - /tmp/argus_socket:/tmp/argus_socket
      # For a USB camera named by its /dev/v4l/by-id link.
      # - /dev/v4l:/dev/v4l:ro
    # devices: [/dev/video0]
    logging:
      driver: json-file
      options: { max-size: 10m, max-file: "5" }
