# Adds replicas when requests wait for the device. docs/fleet.md has the rule that provides the metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: fovea
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: fovea }
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Pods
      pods:
        metric: { name: fovea_queue_delay_seconds }
        target: { type: AverageValue, averageValue: 100m }
  behavior:
    # Delay grows much faster than load, so an unbounded step would overshoot.
    scaleUp:
      policies: [{ type: Percent, value: 50, periodSeconds: 60 }]
    scaleDown:
      policies: [{ type: Pods, value: 1, periodSeconds: 120 }]
