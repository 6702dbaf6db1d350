# The cameras of the pod fracas-0. Any setting in docs/fracas.yaml can go here.
cameras:
  - name: lobby
    source: rtsp://192.0.2.10/stream2
    username: viewer
    password: ${file:/run/secrets/site/camera-password}

fleet:
  url: mqtts://192.0.2.7
  ca: /run/secrets/site/broker.pem
  username: ${POD_NAME}
  password: ${file:/run/secrets/fleet-password}
