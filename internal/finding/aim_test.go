package finding

import "testing"

func TestAimAddsFlagsToEachCallOfAProgram(t *testing.T) {
	aim := Aim{"kubectl": {"--context=prod"}, "aws": {"--region=r"}, "podberth map": {"--vpc=v"}}
	for line, want := range map[string]string{
		"kubectl get pods > pods.yaml":          "kubectl get pods --context=prod > pods.yaml",
		`n=$(kubectl get nodes) && aws ec2 $n`:  `n=$(kubectl get nodes --context=prod) && aws ec2 $n --region=r`,
		"echo a | xargs kubectl delete pod":     "echo a | xargs kubectl delete pod --context=prod",
		"aws --region other ec2 describe-vpcs":  "aws --region other ec2 describe-vpcs",
		"ssh node 'kubectl get pods'":           "ssh node 'kubectl get pods'",
		"podberth map s; podberth release node": "podberth map s --vpc=v; podberth release node",
	} {
		if got := aim.Command(line); got != want {
			t.Errorf("%s became %s, want %s", line, got, want)
		}
	}
}
