# Every setting of the fleet's console. Apart from the broker, the values shown are the defaults.
# Start it with: fracas fleet --config fleet.yaml

broker:
  url: mqtts://192.0.2.7
  # The broker's certificate, or its authority's. Left out, the system's are trusted.
  # ca: broker.pem
  username: fleet-console
  password: ${FLEET_PASSWORD}

# At the top of the console.
name: Fleet

# A box that has not been heard for this long sounds an alarm.
silent_seconds: 15

# These are as on a box.
listen: 127.0.0.1:8470
# data: ~/.local/share/fracas
# time_zone: Europe/Madrid
# web: {url: ..., login: true, https: true, certificate: site.crt, key: site.key}
