package store

import (
	"context"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

// listable is an empty resource that keeps the context of its list, or refuses it.
type listable struct {
	dynamic.NamespaceableResourceInterface
	refusal error
	listed  chan context.Context
}

func (l listable) Namespace(string) dynamic.ResourceInterface { return l }

func (l listable) List(ctx context.Context, _ metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	select {
	case l.listed <- ctx:
	default:
	}
	return &unstructured.UnstructuredList{}, l.refusal
}

func (listable) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewFake(), nil
}

type resources map[schema.GroupVersionResource]listable

func (r resources) Resource(name schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return r[name]
}

func TestAFailedStartLeavesNoWatch(t *testing.T) {
	refusal, listed := errors.New("forbidden"), make(chan context.Context, 1)
	client := resources{CRD.Requests(): {listed: listed}, CRD.Evictions(): {refusal: refusal}}
	if err := NewServer(client, CRD, "").Start(t.Context()); !errors.Is(err, refusal) {
		t.Fatalf("got %v, want the refusal", err)
	}
	if (<-listed).Err() == nil {
		t.Error("the watch of the requests still runs")
	}
}
