// Package crds holds podberth's CustomResourceDefinitions, as go generate writes them.
package crds

import "embed"

// Files are the manifests, one CRD in each.
//
//go:embed *.yaml
var Files embed.FS
