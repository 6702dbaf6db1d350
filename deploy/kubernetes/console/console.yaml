apiVersion: v1
kind: Service
metadata:
  name: fleet-console
spec:
  type: LoadBalancer
  # Wrong passwords are counted by address, so it must see the browser's own.
  externalTrafficPolicy: Local
  selector: { app: fleet-console }
  ports: [{ name: https, port: 8470 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fleet-console
spec:
  serviceName: fleet-console
  selector:
    matchLabels: { app: fleet-console }
  template:
    metadata:
      labels: { app: fleet-console }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      shareProcessNamespace: true
      containers:
        - name: fracas
          image: fracas
          imagePullPolicy: IfNotPresent
          args:
            - fleet
            - --config=/etc/fracas/fleet.yaml
            - --data=/var/lib/fracas
            - --listen=0.0.0.0:8470
          ports: [{ name: https, containerPort: 8470 }]
          startupProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            failureThreshold: 30
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/fracas }
            - { name: fleet, mountPath: /etc/fracas, readOnly: true }
            - { name: site, mountPath: /run/secrets/broker.pem, subPath: broker.pem, readOnly: true }
            - name: fleet-passwords
              mountPath: /run/secrets/fleet-password
              subPath: fleet-console
              readOnly: true
      volumes:
        - { name: fleet, configMap: { name: fleet } }
        - { name: site, secret: { secretName: site } }
        - { name: fleet-passwords, secret: { secretName: fleet-passwords } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 4Gi }
