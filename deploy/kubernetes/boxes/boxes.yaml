apiVersion: v1
kind: Service
metadata:
  name: fracas
spec:
  clusterIP: None
  # A box that is still building its engine has a console and metrics too.
  publishNotReadyAddresses: true
  selector: { app: fracas-box }
  ports: [{ name: https, port: 8470 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fracas
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: fracas-box }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fracas
spec:
  serviceName: fracas
  # After a power cut, no box waits for another.
  podManagementPolicy: Parallel
  updateStrategy: { type: RollingUpdate }
  minReadySeconds: 60
  selector:
    matchLabels: { app: fracas-box }
  template:
    metadata:
      labels: { app: fracas-box }
    spec:
      runtimeClassName: nvidia
      nodeSelector: { fracas: box }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: fracas-box }
      # Its evidence ties a pod to its node, and one that is cut off may still be watching.
      tolerations:
        - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute }
        - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute }
      # As process 1, the service would be immune to its own watchdog's signal.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: fracas
          image: fracas
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/fracas/$(POD_NAME).yaml
            - --data=/var/lib/fracas
            - --model=$(MODEL)
            - --listen=0.0.0.0:8470
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          envFrom:
            - configMapRef: { name: model }
          ports: [{ name: https, containerPort: 8470 }]
          # Up to an hour for the engine. None of the probes depends on a camera.
          startupProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 360
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "2", memory: 2560Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/fracas }
            - { name: cameras, mountPath: /etc/fracas, readOnly: true }
            - { name: site, mountPath: /run/secrets/site, readOnly: true }
            # A pod sees only its own login.
            - name: fleet-passwords
              mountPath: /run/secrets/fleet-password
              subPathExpr: $(POD_NAME)
              readOnly: true
      volumes:
        - { name: cameras, configMap: { name: cameras } }
        - { name: site, secret: { secretName: site } }
        - { name: fleet-passwords, secret: { secretName: fleet-passwords } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 8Gi }
