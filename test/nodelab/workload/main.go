// Command workload is the program in the node lab's pods.
//
//	pause               waits for SIGTERM
//	serve abrupt        answers HTTP on port 8080, and exits at once on SIGTERM
//	serve graceful      on SIGTERM stops listening, and finishes the requests that it has
//	load URL DURATION   sends requests until SIGTERM or for DURATION, then prints a traffic.Report
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/podberth/podberth/test/nodelab/traffic"
)

// workTime keeps some requests in flight at every instant, as in a real application.
const workTime = 20 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "pause":
		<-ctx.Done()
		return nil
	case len(args) == 2 && args[0] == "serve" && (args[1] == "abrupt" || args[1] == "graceful"):
		return serve(ctx, args[1] == "graceful")
	case len(args) == 3 && args[0] == "load":
		return load(ctx, args[1], args[2])
	}
	return errors.New("usage: workload pause | serve abrupt | serve graceful | load URL DURATION")
}

func serve(ctx context.Context, graceful bool) error {
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/ready", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(workTime)
		_, _ = io.WriteString(w, pod) // The client counts a reply that is lost.
	})
	server := &http.Server{Addr: ":8080", Handler: mux}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	if graceful {
		return server.Shutdown(context.Background())
	}
	return nil
}

func load(ctx context.Context, url, duration string) error {
	limit, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	fmt.Println(traffic.Started)
	return json.NewEncoder(os.Stdout).Encode(traffic.Send(ctx, url))
}
