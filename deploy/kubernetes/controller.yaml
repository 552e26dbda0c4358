# Bring PostgreSQL, a bucket, an Ingress with TLS and your build of deploy/Containerfile. Then:
#
#   kubectl create secret generic gfxfarm-controller --from-env-file controller.env
#
# with GFXFARM_DATABASE, GFXFARM_BLOBS and the AWS_* variables. The pod that starts first writes
# /var/lib/gfxfarm/admin.token, which goes with that pod. This makes another:
#
#   kubectl exec deploy/gfxfarm-controller -- gfxfarm token recover
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gfxfarm-controller
spec:
  replicas: 2
  # A new version upgrades the database, which an old one must not go on writing to. Agents wait meanwhile.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: gfxfarm-controller}
  template:
    metadata:
      labels: {app: gfxfarm-controller}
    spec:
      automountServiceAccountToken: false
      # They would set GFXFARM_CONTROLLER_* variables in the pod.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: gfxfarm-controller}
      containers:
        - name: controller
          image: gfxfarm:0.2.0
          args: [controller]
          envFrom:
            - secretRef: {name: gfxfarm-controller}
          ports:
            - {name: http, containerPort: 7400}
          # Not a liveness probe: it fails while the database is away, which no restart mends.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/gfxfarm}
      volumes:
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: gfxfarm-controller
spec:
  selector: {app: gfxfarm-controller}
  ports:
    - {name: http, port: 7400, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gfxfarm-controller
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: gfxfarm-controller}
