package webhook

import (
	"net/http"

	"github.com/podberth/podberth/internal/text"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Result is what became of one review.
type Result string

// The results.
const (
	Passed    Result = "passed"
	Postponed Result = "postponed" // the engine is at work on the pod
	Refused   Result = "refused"   // the pod must migrate, and nobody drains its node
	Replaced  Result = "replaced"  // the pod that was meant has gone, and another has its name
	TimedOut  Result = "timed-out" // it passed because its surge took too long
	Failed    Result = "failed"    // it passed because the webhook could not decide
)

type answer struct {
	result Result
	// drainer is empty unless the pod is protected and its node is being drained.
	drainer string
	// message is the reason of a denial, or else a warning, which kubectl prints.
	message string
}

func (a answer) response() admission.Response {
	denial, isDenied := map[Result]metav1.Status{
		// Every drainer retries after a 429, and takes a 404 for success.
		Postponed: {Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests},
		Replaced:  {Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound},
		Refused:   {Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden},
	}[a.result]
	response, message := admission.Allowed(""), text.Shorten(text.Clean(a.message), 1000)
	if denial.Message = message; isDenied {
		response.Allowed, response.Result = false, &denial
	} else if message != "" {
		response.Warnings = []string{message}
	}
	return response
}
