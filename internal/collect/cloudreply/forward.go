// Package cloudreply forwards to package cloud until the file reader has switched.
package cloudreply

import (
	"slices"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/cloud/all"
)

// IsKey is Output.IsKey.
func IsKey(key string) bool { return slices.Contains(keys, key) }

var keys = all.Providers.Output().Keys

// Saved is cloud.Saved.
type Saved struct{ cloud.Saved }

// Add is cloud.Saved.Add.
func (s *Saved) Add(file string, document []byte) (bool, error) {
	s.Clouds = all.Providers
	return s.Saved.Add(file, document)
}
