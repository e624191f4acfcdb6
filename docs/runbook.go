// Package docs holds the runbook, so that podberth explain can print it offline.
package docs

import _ "embed" // for the runbook

// Runbook is runbook.md, which has a section for each finding and risk.
//
//go:embed runbook.md
var Runbook string
