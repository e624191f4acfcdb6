package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/podberth/podberth/api/lifecycle/v1alpha1"
)

// handoverFlag is --handover-delay, which drain and evict share.
type handoverFlag struct {
	cmd   *cobra.Command
	delay time.Duration
}

func addHandoverFlag(cmd *cobra.Command) *handoverFlag {
	f := &handoverFlag{cmd: cmd}
	cmd.Flags().DurationVar(&f.delay, "handover-delay", api.DefaultHandoverDelay,
		"With --surge, take a pod out of its Services this long before its eviction; 0 turns that off")
	return f
}

// value is nil when the flag was not given.
func (f *handoverFlag) value(surge bool) (*metav1.Duration, error) {
	switch {
	case !f.cmd.Flags().Changed("handover-delay"):
		return nil, nil
	case f.delay < 0 || f.delay > api.MaxHandoverDelay:
		return nil, fmt.Errorf("--handover-delay is %s: use a duration up to %s, or 0 for none", f.delay, api.MaxHandoverDelay)
	case f.delay > 0 && !surge:
		return nil, errors.New("--handover-delay works only with --surge: add --surge, or leave out --handover-delay")
	}
	return &metav1.Duration{Duration: f.delay}, nil
}
