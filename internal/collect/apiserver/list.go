package apiserver

import (
	"context"
	"errors"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// pageSize is above kubectl's 500: each page costs a round trip, and the server a walk
// over all the objects that follow it.
const pageSize = 2500

// List is the facts of a list, or of one of its pages.
type List struct {
	metav1.ListMeta
	Facts []snapshot.Fact
	// Served is the resource that answered. It is empty for an optional one that the cluster does not have.
	Served schema.GroupVersionResource
}

// List lists one resource in every namespace.
func (r *Reader) List(ctx context.Context, resource extract.Resource) (List, error) {
	s, q := &session{Reader: r}, query{Resource: resource}
	if q.isOptional() {
		s.discover(ctx)
	}
	return s.fetch(ctx, q)
}

// Watch watches one resource in every namespace. FactOf cuts down the objects that it gives.
func (r *Reader) Watch(ctx context.Context, of extract.Resource, options metav1.ListOptions) (watch.Interface, error) {
	q := query{Resource: of}
	options.Watch = true
	if q.isOptional() {
		return r.dynamic.Resource(q.GroupVersionResource).Watch(ctx, options)
	}
	return q.request(r.watchClient).VersionedParams(&options, metav1.ParameterCodec).Watch(ctx)
}

// fetch answers a query. With an error, it returns the pages that came before.
// An object or an optional resource that does not exist is no error.
func (s *session) fetch(ctx context.Context, q query) (List, error) {
	switch {
	case q.name != "":
		return s.fetchOne(ctx, q)
	case !q.isOptional():
		return s.fetchPages(ctx, q)
	}
	for _, q.GroupVersionResource = range s.candidatesFor(q) {
		if list, err := s.fetchPages(ctx, q); !apierrors.IsNotFound(err) {
			return list, err
		}
	}
	return List{}, nil
}

func (s *session) fetchOne(ctx context.Context, q query) (found List, err error) {
	err = s.get(ctx, call{q.request, func(body io.Reader) error {
		encoded, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		return found.addJSON(q.Resource, encoded)
	}})
	if apierrors.IsNotFound(err) {
		return List{}, nil
	}
	return found, err
}

// fetchPages gives the pager only each page's metadata, since the objects are cut down as they arrive.
func (s *session) fetchPages(ctx context.Context, q query) (List, error) {
	whole, sharer := List{Served: q.GroupVersionResource}, extract.NewSharer()
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := s.fetchPage(ctx, q, options)
		switch {
		case err != nil:
			return nil, err
		case options.Continue == "":
			whole.Facts = nil // The pager starts again when its token has expired.
		case options.Continue == page.Continue:
			return nil, errors.New("the same page came twice, as from a proxy that ignores the continue token")
		}
		for _, fact := range page.Facts {
			sharer.Share(fact)
		}
		whole.Facts, whole.ResourceVersion = append(whole.Facts, page.Facts...), page.ResourceVersion
		return &metav1.List{ListMeta: page.ListMeta}, nil
	})
	pages.PageSize = s.pageSize
	_, _, err := pages.List(ctx, metav1.ListOptions{FieldSelector: q.fields, LabelSelector: q.labels})
	return whole, err
}

func (s *session) fetchPage(ctx context.Context, q query, options metav1.ListOptions) (page List, err error) {
	err = s.get(ctx, call{
		request: func(client *rest.RESTClient) *rest.Request {
			return q.request(client).VersionedParams(&options, metav1.ParameterCodec)
		},
		read: func(body io.Reader) (err error) {
			if q.answered != nil {
				q.answered()
			}
			page, err = decodeList(body, q.Resource)
			return err
		},
	})
	return page, err
}
