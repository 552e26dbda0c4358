# One agent on each node that has an AMD GPU, with all of that node's GPUs.
#
#   kubectl create secret generic gfxfarm-agent --from-literal GFXFARM_URL=https://farm.example.org \
#     --from-literal GFXFARM_TOKEN="$(gfxfarm token create --role lab)"
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gfxfarm-agent
spec:
  selector:
    matchLabels: {app: gfxfarm-agent}
  template:
    metadata:
      labels: {app: gfxfarm-agent}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # AMD's GPU operator sets this label.
      nodeSelector: {feature.node.kubernetes.io/amd-gpu: "true"}
      tolerations:
        - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
      # The agent finishes its shards on SIGTERM.
      terminationGracePeriodSeconds: 1200
      containers:
        - name: agent
          image: gfxfarm:0.2.0
          args: [agent]
          envFrom:
            - secretRef: {name: gfxfarm-agent}
          env:
            - name: GFXFARM_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          # The device plugin hands out a fixed number of GPUs and no /dev/kmsg. So the pod takes
          # the node's own devices, and tests run as root on it: use nodes that do nothing else.
          securityContext:
            privileged: true
            runAsUser: 0
          volumeMounts:
            - {name: state, mountPath: /var/lib/gfxfarm}
      volumes:
        # Builds and unsent reports outlive the pod.
        - name: state
          hostPath: {path: /var/lib/gfxfarm-agent, type: DirectoryOrCreate}
