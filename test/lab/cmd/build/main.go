// Command build fills the lab's cache, outside the time limit of go test.
package main

import (
	"log"

	"github.com/podberth/podberth/test/lab"
)

func main() {
	if err := lab.Build(); err != nil {
		log.Fatal(err)
	}
}
