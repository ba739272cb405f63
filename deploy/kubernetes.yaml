# The alert job as a cluster. Set the image, the brokers and Redis, then:
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: water-alerts
spec:
  replicas: 3
  # Members refuse one whose steps, states or parallelism differ. RollingUpdate serves where only handlers change.
  strategy:
    type: Recreate
  selector:
    matchLabels: { app: water-alerts }
  template:
    metadata:
      labels: { app: water-alerts }
    spec:
      terminationGracePeriodSeconds: 30
      # Kubernetes would otherwise set MILLRACE_… variables for any service whose name starts so.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000 }
      containers:
        - name: member
          image: millrace:0.1.0
          args: [run, examples/water-alerts/kafka.ts, --cluster]
          env:
            - { name: MILLRACE_BROKERS, value: 'kafka:9092' }
            - { name: MILLRACE_STATE, value: 'redis://redis:6379' }
            - { name: MILLRACE_CHECKPOINTS, value: kafka }
            - { name: MILLRACE_PARALLELISM, value: '6' }
            - { name: MILLRACE_THREADS, value: '2' }
            - { name: MILLRACE_METRICS, value: '0.0.0.0:9464' }
          ports:
            - { name: metrics, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: '2', memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext: { allowPrivilegeEscalation: false }
