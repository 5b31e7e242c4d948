# Five of tend's CronJob rules, and three of its defaults.
package system

spec := input.request.object.spec

deny contains "cron-never-runs" if spec.startingDeadlineSeconds == 0

deny contains "cron-deadline-short" if {
	spec.startingDeadlineSeconds > 0
	spec.startingDeadlineSeconds < 10
}

deny contains "cron-pile-up" if {
	spec.concurrencyPolicy == "Allow"
	not spec.jobTemplate.spec.activeDeadlineSeconds
	regex.match(`^\S*[*,/-]`, spec.schedule)
}

deny contains "cron-unbounded" if not spec.jobTemplate.spec.activeDeadlineSeconds

deny contains "cron-time-zone" if not spec.timeZone

response := {"uid": input.request.uid, "allowed": true} if {
	count(deny) == 0
} else := {"uid": input.request.uid, "allowed": false, "status": {"message": concat(", ", deny)}}

validate := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

patch contains {"op": "add", "path": "/spec/timeZone", "value": "Etc/UTC"} if not spec.timeZone

patch contains {"op": "add", "path": "/spec/startingDeadlineSeconds", "value": 300} if not spec.startingDeadlineSeconds

patch contains {"op": "add", "path": "/spec/jobTemplate/spec/activeDeadlineSeconds", "value": 3600} if {
	not spec.jobTemplate.spec.activeDeadlineSeconds
}

patched := {"uid": input.request.uid, "allowed": true} if {
	count(patch) == 0
} else := {"uid": input.request.uid, "allowed": true, "patchType": "JSONPatch", "patch": base64.encode(json.marshal(patch))}

mutate := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": patched}
