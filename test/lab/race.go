//go:build race

package lab

const hasRaceDetector = true
