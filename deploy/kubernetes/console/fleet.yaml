# Every setting is in deploy/fleet/fleet.yaml.
broker:
  url: mqtts://192.0.2.7
  ca: /run/secrets/broker.pem
  username: fleet-console
  password: ${file:/run/secrets/fleet-password}
