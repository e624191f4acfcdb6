// Package nodes tests podberth on real nodes. Run it with make test-nodes.
package nodes

import (
	"testing"

	"github.com/podberth/podberth/test/nodelab"
)

func TestMain(m *testing.M) { nodelab.Main(m) }
