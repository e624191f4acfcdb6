package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// pageSize is above kubectl's 500: each page costs a round trip, and the server a walk
// over all the objects that follow it.
const pageSize = 2500

// query names some objects of one kind.
type query struct {
	extract.Resource
	namespace string
	// name makes it a get of one object.
	name string
	// node, fields and labels narrow a list.
	node, fields, labels string
	// answered, if set, is called as each reply begins.
	answered func()
}

func all(kind snapshot.Kind) query {
	resources := extract.Resources()
	return query{Resource: resources[slices.IndexFunc(resources, func(r extract.Resource) bool { return r.Kind == kind && !r.Alias })]}
}

func one(kind snapshot.Kind, key snapshot.Key) query {
	q := all(kind).in(key.Namespace)
	q.name = key.Name
	return q
}

func (q query) in(namespace string) query {
	q.namespace = namespace
	return q
}

func (q query) on(node string) query {
	q.node, q.fields = node, "spec.nodeName="+node
	return q
}

func (q query) withFields(selector string) query {
	q.fields = selector
	return q
}

func (q query) withLabels(selector string) query {
	q.labels = selector
	return q
}

// listing returns what a complete answer proves, if anything.
func (q query) listing() (snapshot.Listing, bool) {
	whole := q.name == "" && q.labels == "" && (q.fields == "" || q.node != "")
	return snapshot.Listing{Kind: q.Kind, Namespace: q.namespace, Node: q.node}, whole
}

func (q query) path() string {
	prefix := path.Join("/apis", q.Group, q.Version)
	if q.Group == "" {
		prefix = "/api/" + q.Version
	}
	if q.namespace != "" {
		prefix = path.Join(prefix, "namespaces", url.PathEscape(q.namespace))
	}
	return path.Join(prefix, q.Resource.Resource, url.PathEscape(q.name))
}

// fetch answers a query. With an error, it returns the pages that came before.
// An object that does not exist is no error.
func (r *Reader) fetch(ctx context.Context, q query) ([]snapshot.Fact, error) {
	if q.name != "" {
		return r.fetchOne(ctx, q)
	}
	facts, err := r.fetchPages(ctx, q, r.pageSize)
	if statusOf(err) == http.StatusGone {
		// The pages' revision was compacted away. One long reply cannot expire.
		return r.fetchPages(ctx, q, 0)
	}
	return facts, err
}

func (r *Reader) fetchOne(ctx context.Context, q query) ([]snapshot.Fact, error) {
	var found page
	err := r.get(ctx, request{path: q.path(), accept: runtime.ContentTypeJSON, read: func(response *http.Response) error {
		object := q.New()
		if err := json.NewDecoder(response.Body).Decode(object); err != nil {
			return err
		}
		found.add(q.Resource, object)
		return nil
	}})
	if statusOf(err) == http.StatusNotFound {
		return nil, nil
	}
	return found.facts, err
}

func (r *Reader) fetchPages(ctx context.Context, q query, limit int) ([]snapshot.Fact, error) {
	accept := runtime.ContentTypeProtobuf + ", " + runtime.ContentTypeJSON
	if q.Custom {
		accept = runtime.ContentTypeJSON
	}
	var facts []snapshot.Fact
	var current page
	sharer := extract.NewSharer()
	read := func(response *http.Response) (err error) {
		if q.answered != nil {
			q.answered()
		}
		if isProtobuf(response) {
			current, err = decodeProtobufList(response.Body, q.Resource)
		} else {
			current, err = decodeJSONList(response.Body, q.Resource)
		}
		return err
	}
	for {
		values := url.Values{}
		for name, value := range map[string]string{"fieldSelector": q.fields, "labelSelector": q.labels, "continue": current.next} {
			if value != "" {
				values.Set(name, value)
			}
		}
		if limit > 0 {
			values.Set("limit", strconv.Itoa(limit))
		}
		if err := r.get(ctx, request{path: q.path(), query: values, accept: accept, read: read}); err != nil {
			return facts, err
		}
		if current.next != "" && current.next == values.Get("continue") {
			return facts, errors.New("the same page came twice, as from a proxy that ignores the continue token")
		}
		for _, fact := range current.facts {
			sharer.Share(fact)
		}
		if facts = append(facts, current.facts...); current.next == "" {
			return facts, nil
		}
	}
}
