package azure

import (
	"github.com/podberth/podberth/internal/cloud/azure"
	"github.com/podberth/podberth/internal/cni"
)

// RangeAdvice implements cni.RangeAdviser. A subnet gives an overlay no addresses.
func (a *allocator) RangeAdvice() cni.RangeAdvice {
	if a.overlay != nil {
		return cni.RangeAdvice{}
	}
	return cni.SubnetAdvice(a.snapshot, azure.Provider)
}
