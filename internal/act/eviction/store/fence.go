package store

import (
	"errors"
	"net/http"

	"k8s.io/client-go/rest"
)

var errFenced = errors.New("this process has not renewed its Lease or its claim in time, so another may have taken over")

// Fence returns a connection that writes only while mayWrite says so. A process that was
// frozen or cut off would otherwise act on what it knew before someone else took over.
func Fence(config *rest.Config, mayWrite func() bool) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fence{next, mayWrite} })
	return config
}

type fence struct {
	next     http.RoundTripper
	mayWrite func() bool
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !f.mayWrite() {
		return nil, errFenced
	}
	return f.next.RoundTrip(request)
}
