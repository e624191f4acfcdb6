// Package cloudreply forwards to package cloud until the file reader has switched.
package cloudreply

import (
	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/all"
)

// IsKey is Output.IsKey.
var IsKey = all.Providers.Output().IsKey

// Saved is cloud.Saved.
type Saved struct{ cloud.Saved }

// Add is cloud.Saved.Add.
func (s *Saved) Add(file string, document []byte) (bool, error) {
	s.Clouds = all.Providers
	return s.Saved.Add(file, document)
}
