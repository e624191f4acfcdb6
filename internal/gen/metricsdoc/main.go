// Command metricsdoc writes the reference of the controller's metrics to the file that it is given.
package main

import (
	"log"
	"os"

	"github.com/podberth/podberth/internal/monitor"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: metricsdoc FILE")
	}
	if err := os.WriteFile(os.Args[1], []byte(monitor.Reference()), 0o644); err != nil {
		log.Fatal(err)
	}
}
