//go:build !race

package lab

const hasRaceDetector = false
