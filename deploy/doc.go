// Package deploy holds the Helm chart, the manifests that are generated from it, and their tests.
package deploy

//go:generate go run ../internal/gen/manifests
