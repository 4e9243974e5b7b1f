apiVersion: apps/v1
kind: Deployment
metadata:
  name: rpcgate
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: rpcgate }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rpcgate }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9989" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than limits.shutdown_delay and limits.shutdown_timeout together.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: rpcgate
          image: rpcgate:0.1.0 # as you have built and pushed it
          args: [serve]
          workingDir: /etc/rpcgate/settings
          env:
            - { name: RPCGATE_LOG_FORMAT, value: json }
          ports:
            - { name: mcp, containerPort: 9988 }
            - { name: ops, containerPort: 9989 }
          readinessProbe:
            httpGet: { path: /ready, port: ops }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /health, port: ops }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole volumes, since a subPath mount is never updated.
          volumeMounts:
            - { name: settings, mountPath: /etc/rpcgate/settings }
            - { name: specs, mountPath: /etc/rpcgate/specs }
            - { name: secrets, mountPath: /etc/rpcgate/secrets }
            - { name: state, mountPath: /var/lib/rpcgate }
      volumes:
        - { name: settings, configMap: { name: rpcgate } }
        - { name: specs, configMap: { name: rpcgate-specs } }
        - { name: secrets, secret: { secretName: rpcgate } }
        - { name: state, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: rpcgate
spec:
  selector: { app.kubernetes.io/name: rpcgate }
  ports:
    - { name: mcp, port: 80, targetPort: mcp }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rpcgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: rpcgate }
