// Package readers lists the clouds that can be read live. It is apart from package all because it links their SDKs.
package readers

import (
	"github.com/podberth/podberth/internal/cloud"
	aws "github.com/podberth/podberth/internal/cloud/aws/reader"
	tencent "github.com/podberth/podberth/internal/cloud/tencent/reader"
)

// All has one line for each reader.
var All = []*cloud.Reader{
	aws.Reader,
	tencent.Reader,
}
