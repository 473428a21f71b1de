apiVersion: apps/v1
kind: Deployment
metadata:
  name: fovea
spec:
  selector:
    matchLabels: { app: fovea }
  strategy:
    # A surge would need a spare GPU. Clients move a stopping replica's work to the others.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    metadata:
      labels: { app: fovea }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35 # drain_timeout_ms is 25 s
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: fovea
          image: fovea:cuda # push it to your registry, and name it here
          args:
            - serve
            - --config=/usr/local/share/fovea/profiles/datacenter.yaml
            # Add @COMMIT, so that replicas started at different times have one fingerprint.
            - --model=Qwen/Qwen3-VL-2B-Instruct
            - --log-format=json
            - --shm=false
            - --api=0.0.0.0:8000
            - --api-key-file=/run/secrets/fovea/key
            - --insecure # network-policy.yaml says who may connect
          ports:
            - { name: zeromq, containerPort: 5555 }
            - { name: api, containerPort: 8000 }
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe: # passes during the download and the warm-up too
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: "12", memory: 32Gi }
            limits: { memory: 32Gi, nvidia.com/gpu: 1 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /cache }
            - { name: api-key, mountPath: /run/secrets/fovea, readOnly: true }
      volumes:
        - name: cache
          emptyDir: {}
        - name: api-key
          secret: { secretName: fovea-api, defaultMode: 0440 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fovea
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: fovea }
