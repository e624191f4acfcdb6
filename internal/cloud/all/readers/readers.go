// Package readers lists the clouds that can be read live. It is apart from package all because it links their SDKs.
package readers

import (
	"github.com/podberth/podberth/internal/cloud"
	aws "github.com/podberth/podberth/internal/cloud/aws/reader"
	azure "github.com/podberth/podberth/internal/cloud/azure/reader"
	gcp "github.com/podberth/podberth/internal/cloud/gcp/reader"
	tencent "github.com/podberth/podberth/internal/cloud/tencent/reader"
)

// All has one line for each reader.
var All = []*cloud.Reader{
	aws.Reader,
	tencent.Reader,
	gcp.Reader,
	azure.Reader,
}
