// Package all lists the clouds that podberth knows. It imports no SDK.
package all

import (
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/alibaba"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cloud/azure"
	"github.com/podberth/podberth/internal/cloud/gcp"
	"github.com/podberth/podberth/internal/cloud/karpenter"
	"github.com/podberth/podberth/internal/cloud/tencent"
)

// Providers has one line for each cloud.
var Providers = cloud.Registry{
	aws.Provider,
	tencent.Provider,
	azure.Provider,
	gcp.Provider,
	alibaba.Provider,
}

// Autoscaler is the one whose node pools podberth reads.
var Autoscaler = karpenter.Autoscaler
