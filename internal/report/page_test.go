package report

import "testing"

func TestAdviceNeverBreaksItsCommand(t *testing.T) {
	const release = "podberth release ip-10-0-12-34.ec2.internal --maintenance m --context=prod"
	const cordon = "kubectl cordon ip-10-0-12-34.eu-west-1.compute.internal"
	for advice, want := range map[string]string{
		"add --surge, or end it: " + release: "> add --surge, or end it:\n  " + release + "\n",
		cordon:                               "> " + cordon + "\n",
		"run podberth capacity --context=a":  "> run podberth capacity --context=a\n",
		"free addresses: podberth capacity shows where they run out": "> free addresses: podberth capacity\n" +
			"  shows where they run out\n",
	} {
		page := NewPage(Terminal{Width: 40})
		if page.Advice("> ", Plain, advice); page.out.String() != want {
			t.Errorf("got:\n%s\nwant:\n%s", page.out.String(), want)
		}
	}
}
