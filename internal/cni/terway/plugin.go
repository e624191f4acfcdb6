// Package terway is Alibaba Cloud's Terway.
package terway

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

// Plugin knows Terway by its errors alone.
var Plugin = &cni.Plugin{
	ID: "terway", Symptoms: symptoms, Detect: func(*snapshot.Snapshot) cni.Allocator { return nil },
}
