// Package demo holds an invented incident: a fragmented subnet, a node without a network and a stale endpoint.
// It is saved evidence like any other, and goes through the same reader and analysis.
package demo

import (
	"embed"
	"io/fs"
)

//go:embed incident
var incident embed.FS

// Files returns the incident's saved files.
func Files() fs.FS { return incident }
