package apiserver

import (
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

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

// isOptional reports a resource that a cluster need not have, or may have in another version.
func (q query) isOptional() bool { return q.Custom || q.Kind == snapshot.KindServiceCIDR }

func (q query) request(client *rest.RESTClient) *rest.Request {
	prefix := path.Join("/apis", q.Group)
	if q.Group == "" {
		prefix = "/api"
	}
	request := client.Get().AbsPath(prefix, q.Version).Namespace(q.namespace).Resource(q.Resource.Resource)
	if q.name != "" {
		request = request.Name(q.name)
	}
	if q.name != "" || q.Custom {
		return asJSON(request)
	}
	return request
}

func asJSON(request *rest.Request) *rest.Request {
	return request.SetHeader("Accept", runtime.ContentTypeJSON)
}
