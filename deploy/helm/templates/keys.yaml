{{- $keys := .Values.keys }}
{{- if ne (empty $keys.coordinatorSecret) (empty $keys.workerSecret) }}
{{- fail "set both keys.coordinatorSecret and keys.workerSecret, or neither" }}
{{- end }}
{{- if not $keys.coordinatorSecret }}
{{- $data := dict }}
{{- range list "coordinator" "worker" }}
{{- with lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s-keys" (include "name" $) .) }}
{{- $_ := set $data .metadata.name .data }}
{{- end }}
{{- end }}
{{- /* The two only work as a pair, so if either is gone, both are made anew. */}}
{{- if ne (len $data) 2 }}
{{- $authority := genCA "cem-trial authority" 365 }}
{{- range $role, $names := dict "coordinator" (list "coordinator.cem-trial.invalid") "worker" (list) }}
{{- $issued := genSignedCert (print "cem-trial " $role) nil $names 365 $authority }}
{{- $files := dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- $_ := set $data (printf "%s-%s-keys" (include "name" $) $role) $files }}
{{- end }}
{{- end }}
{{- range $name, $files := $data }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  labels:
    {{- include "labels" $ | nindent 4 }}
data: {{ toJson $files }}
{{- end }}
{{- end }}
