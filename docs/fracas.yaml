# Every setting. Apart from the cameras, recorders and destinations, the values shown are the defaults.
# Start it with: fracas run --config fracas.yaml

cameras:
  - name: lobby
    # rtsp://, rtsps://, http:// or https:// (MJPEG), /dev/videoN, csi://N or a video file.
    # An rtsps:// address that ends in #sha256=FINGERPRINT trusts that self-signed certificate.
    # Choose the camera's substream: 640x360 at 10 to 15 FPS is enough.
    source: rtsp://192.0.2.10:554/stream2
    # Clips are cut from this stream, which is never decoded. Left out, they come from `source`.
    main_source: rtsp://192.0.2.10:554/stream1
    username: viewer
    # From the environment. ${file:/run/secrets/lobby} reads a file instead.
    password: ${LOBBY_PASSWORD}

  - name: door
    source: /dev/video0
    # The score, between 0 and 1, that starts an incident. Left out, it is the model's own.
    threshold: 0.9
    # It alerts only in these hours, and records at all times. Left out, it always alerts.
    schedule:
      - Mon-Fri 22:00-06:00
      - Sat,Sun

  - name: yard
    source: rtsp://192.0.2.11:554/stream2
    # low, normal or high. It moves the model's threshold, or the calibrated one.
    sensitivity: high
    # For a camera mounted sideways or upside down: 90, 180 or 270 degrees clockwise.
    # The region and masks are parts of the rotated picture.
    rotate: 180
    # Watch only this part, so that far people are larger: left, top, right and bottom,
    # as shares of the picture. Left out, it is the whole picture.
    region: [0.25, 0.2, 1, 0.9]
    # Ignore these parts of the picture. Each is a box as above, or a list of corners.
    masks:
      - [0.8, 0.2, 1, 0.3]
      - [[0.25, 0.2], [0.4, 0.2], [0.25, 0.6]]
    # Raise no alerts until it has watched this long, and then propose a threshold.
    trial_hours: 48

  - name: stairs
    # A channel's substream, in place of `source` and a login.
    recorder: basement
    channel: 3

recorders:
  - name: basement
    # hikvision or dahua. For other makes, give each camera its `source`.
    make: hikvision
    # Add the RTSP port if it is not 554, as in 192.0.2.20:8554.
    host: 192.0.2.20
    username: viewer
    password: ${NVR_PASSWORD}

# default, mdcn, mdcn-rgb, spike, motion, or an .onnx file from `fracas export`.
model: default

# The second stage: auto, default, none, or an .onnx file. auto is the shipped verifier behind the
# model `default` once `fracas fetch` has run, and none behind any other model.
verifier: auto

# auto, cpu, openvino, cuda or tensorrt. One that is named and missing is an error.
backend: auto

# The console, API and metrics. 0.0.0.0:8470 serves the network, over HTTPS.
listen: 127.0.0.1:8470

web:
  # false is allowed on loopback only.
  login: true
  # The console's address as phones reach it, for links in alerts.
  # url: https://192.0.2.2:8470
  # Left out, it is on beyond loopback. Turn it off only behind a proxy that does HTTPS.
  # https: true
  # The site's own certificate, in place of one that the box makes.
  # certificate: site.crt
  # key: site.key

# Where alerts go besides the console. See alerts.md.
destinations:
  - name: guards
    url: ntfy://192.0.2.3/fights
    snapshot: true
  - name: supervisor
    url: ntfy://192.0.2.3/supervisor
    # Only if nobody has acknowledged it by then.
    after_seconds: 60
  - name: home assistant
    url: mqtt://192.0.2.4
    username: fracas
    password: ${MQTT_PASSWORD}
    # With mqtts://, the site's own certificate authority.
    # ca: site-ca.pem
  - name: vms
    url: https://192.0.2.5/hooks/fracas
    secret: ${VMS_SECRET}

# Requested again and again, so that a monitor can tell when the box is dead.
# heartbeat:
#   url: https://192.0.2.6/ping/gatehouse
#   seconds: 60

# To show this box in a fleet's console too. See fleet.md.
# fleet:
#   url: mqtts://192.0.2.7
#   ca: fleet-ca.pem
#   username: gatehouse
#   password: ${FLEET_PASSWORD}

# A camera that is offline, covered, frozen or unscored for this long raises an alert.
blind_seconds: 20

# For schedules, the console and exports. Left out, it is the box's.
# time_zone: Europe/Madrid

evidence:
  # false keeps no snapshots or clips.
  record: true
  # The oldest incidents go when any of these is reached, except those judged real.
  # A limit that you leave out keeps the value that is stored with the data.
  days: 30
  max_gigabytes: 5
  min_free_gigabytes: 1

incidents:
  # An incident goes on while scores reach this share of the threshold,
  release: 0.8
  # and ends after this long below that.
  calm_seconds: 4

# Rest the model while nothing in a picture moves.
skip_still: true

# The name in each event. Left out, it is the host's name.
# box: gatehouse

# Where Fracas keeps its files.
# data: ~/.local/share/fracas
