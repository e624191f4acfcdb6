package protocol

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Released controllers write these words, and released commands read them.
func TestReleasedMessages(t *testing.T) {
	for encoded, want := range map[string]Message{
		"":                                     {},
		"The eviction was accepted.":           {Text: "The eviction was accepted."},
		"Held: CronJob move has not opted in.": {Kind: NeedsPerson, Text: "CronJob move has not opted in."},
		"Held: the pod cannot surge because Deployment web is paused.": {
			Kind: CannotSurge, Text: "Deployment web is paused.",
		},
		"Declined: the pod cannot surge because it has no controller to replace it.": {
			Text: "Declined: the pod cannot surge because it has no controller to replace it.",
		},
		"Held: podberth may not evict the pod: forbidden (attempts=1)": {
			Kind: NeedsPerson, Text: "podberth may not evict the pod: forbidden", Attempts: 1,
		},
		"The eviction was refused: admission webhook denied the request (attempts=12)": {
			Kind: EvictionDenied, Text: "admission webhook denied the request", Attempts: 12,
		},
		"Blocked by overlapping budgets: PodDisruptionBudget a and b select the pod, " +
			"and Kubernetes evicts no pod that has more than one. (attempts=2)": {
			Kind: BudgetsOverlap, Attempts: 2,
			Text: "PodDisruptionBudget a and b select the pod, and Kubernetes evicts no pod that has more than one.",
		},
		"Blocked by PodDisruptionBudget web: it needs 3 healthy pods (attempts=3)": {
			Text: "Blocked by PodDisruptionBudget web: it needs 3 healthy pods", Attempts: 3,
		},
		"The pod does not exist, or another pod has taken its name.": {Kind: PodMissing},
		"Handing over traffic: taking the pod out of Service web, 2s before its eviction.": {
			Kind: HandingOver, Text: "taking the pod out of Service web, 2s before its eviction.",
		},
		"Held: the pod cannot surge because the scheduler keeps putting its replacement on the same node; " +
			"rule that out with 'kubectl cordon a.b'.": {
			Kind: CannotSurge, Command: "kubectl cordon a.b",
			Text: "the scheduler keeps putting its replacement on the same node; rule that out with ",
		},
		"Waiting for pod web, whose surge nobody is running; to undo that surge, " +
			"run podberth evict web -n shop --withdraw": {
			Text:    "Waiting for pod web, whose surge nobody is running; to undo that surge, run ",
			Command: "podberth evict web -n shop --withdraw",
		},
		// A webhook's own words are only text.
		"The eviction was put off: Held: busy (attempts=9) (attempts=1)": {
			Text: "The eviction was put off: Held: busy (attempts=9)", Attempts: 1,
		},
		"many (attempts=99999999999999999999)": {Text: "many (attempts=99999999999999999999)"},
	} {
		if got := ParseMessage(encoded); got != want {
			t.Errorf("%q is parsed as %#v, want %#v", encoded, got, want)
		}
		if got := want.String(); got != encoded {
			t.Errorf("%#v is encoded as %q, want %q", want, got, encoded)
		}
	}
}

func TestMessageRoundTrip(t *testing.T) {
	kinds := []MessageKind{Plain, NeedsPerson, CannotSurge, EvictionDenied, BudgetsOverlap, HandingOver, PodMissing}
	rapid.Check(t, func(t *rapid.T) {
		want := Message{
			Kind:     rapid.SampledFrom(kinds).Draw(t, "kind"),
			Text:     rapid.String().Draw(t, "text"),
			Attempts: rapid.IntRange(0, 999_999_999).Draw(t, "attempts"),
		}
		if got := ParseMessage(want.String()); got != want {
			t.Errorf("%#v came back as %#v", want, got)
		}
	})
}

func TestOnlyASurgesOwnCommandsAreAimed(t *testing.T) {
	cordon, withdraw := AskForCordon("node a, which is NotReady or gone", "a"), AskForWithdrawal("shop", "web")
	for _, message := range []Message{cordon, withdraw} {
		want := strings.Replace(message.String(), message.Command, message.Command+" --context=prod", 1)
		if got := Aim(message.String(), " --context=prod"); got != want || ParseMessage(message.String()) != message {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for _, quoted := range []string{
		"The replacement web cannot be scheduled: try kubectl cordon a",
		"The eviction was refused: " + withdraw.String(),
		"Held: " + withdraw.String(),
		withdraw.String() + "; date",
	} {
		if got := Aim(quoted, " --context=prod"); got != quoted {
			t.Errorf("%q became %q", quoted, got)
		}
	}
}
