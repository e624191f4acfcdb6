// Command example is a responder that moves a pod before it is evicted. It creates a new ReplicaSet
// on another node, waits until that is ready, and only then lets the old pod go. It serves bare pods
// and ReplicaSets of one, which ask for it with the annotation
//
//	podberth.dev/eviction-responders: example.com/migrate=10000
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podberth/podberth/responder"
)

func main() {
	if err := run(); err != nil {
		slog.Error("The responder cannot run", "error", err)
		os.Exit(1)
	}
}

func run() error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	flag.StringVar(&rules.ExplicitPath, "kubeconfig", "", "path of the kubeconfig; by default $KUBECONFIG, or the pod's service account")
	namespace := flag.String("namespace", "", "the namespace to serve; by default all")
	flag.Parse()

	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return err
	}
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx = logr.NewContextWithSlogLogger(ctx, slog.Default())

	m := mover{kube}
	return responder.Run(ctx, config, responder.Options{Name: "example.com/migrate", Namespace: *namespace, Undo: m.undo}, m.move)
}
