{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata := include "tend.metadata" (list . (include "tend.name" .) "metrics") | fromYaml }}
  {{- merge $metadata (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  # The webhook's Service, and gc's if there is one.
  selector:
    matchLabels:
      app.kubernetes.io/name: tend
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    - {port: admin, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
