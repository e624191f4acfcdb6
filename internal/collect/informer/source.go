package informer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// pageSize bounds how many whole objects of a kind are ever in memory.
	pageSize = 250
	// patience is how long a page, or the start of a watch, may take.
	patience = 30 * time.Second
)

var errNotServed = errors.New("the server does not have this resource")

type clients struct {
	builtIn *rest.RESTClient
	custom  dynamic.Interface
}

func newClients(config *rest.Config) (*clients, error) {
	config = rest.CopyConfig(config)
	// A watch outlasts any request timeout, and the server's own fairness paces the first lists.
	config.Timeout, config.QPS, config.WarningHandlerWithContext = 0, -1, rest.NoWarnings{}
	custom, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.GroupVersion, config.NegotiatedSerializer = &metav1.SchemeGroupVersion, scheme.Codecs.WithoutConversion()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	builtIn, err := rest.RESTClientFor(config)
	return &clients{builtIn, custom}, err
}

// entry is a fact in the form that a reflector can handle. The fact is nil for an object of no interest.
type entry struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	fact snapshot.Fact
}

func (e *entry) DeepCopyObject() runtime.Object { return new(*e) }
func (e *entry) key() snapshot.Key              { return snapshot.Key{Namespace: e.Namespace, Name: e.Name} }

// source lists and watches one resource, and cuts each object down as it arrives.
type source struct {
	*clients
	resource extract.Resource
	// version is the one that answered the last list.
	version string
}

func (s *source) name() string { return s.resource.GroupResource().String() }

// list always pages. A reflector's own first list asks for the server's cache, which ignores the limit.
func (s *source) list(ctx context.Context) (runtime.Object, error) {
	if !s.resource.Custom && s.resource.Kind != snapshot.KindServiceCIDR {
		s.version = s.resource.Version
		return s.listPages(ctx)
	}
	versions, err := s.servedVersions(ctx)
	if err != nil {
		return nil, err
	}
	for _, s.version = range versions {
		if list, err := s.listPages(ctx); !apierrors.IsNotFound(err) {
			return list, err
		}
	}
	return nil, errNotServed
}

// servedVersions returns the versions of the resource's group, ours first.
// It is asked first because RBAC would refuse a list of what does not exist.
func (s *source) servedVersions(ctx context.Context) ([]string, error) {
	var group metav1.APIGroup
	switch err := s.builtIn.Get().AbsPath("/apis", s.resource.Group).Timeout(patience).Do(ctx).Into(&group); {
	case apierrors.IsNotFound(err):
		return nil, errNotServed
	case err != nil:
		return nil, fmt.Errorf("look for %s: %w", s.resource.Group, err)
	}
	versions := []string{s.resource.Version}
	for _, served := range group.Versions {
		if served.Version != s.resource.Version {
			versions = append(versions, served.Version)
		}
	}
	return versions, nil
}

func (s *source) listPages(ctx context.Context) (runtime.Object, error) {
	whole := &internalversion.List{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := s.page(ctx, options)
		if err != nil {
			return nil, err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		if err := meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
			cut, err := s.cut(object)
			whole.Items = append(whole.Items, cut)
			return err
		}); err != nil {
			return nil, err
		}
		if whole.ResourceVersion, options.Continue = position.GetResourceVersion(), position.GetContinue(); options.Continue == "" {
			return whole, nil
		}
	}
}

func (s *source) page(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.resource.Custom {
		return s.custom.Resource(s.versioned()).List(ctx, options)
	}
	return s.request(options).Do(ctx).Get()
}

func (s *source) versioned() schema.GroupVersionResource {
	return s.resource.GroupResource().WithVersion(s.version)
}

func (s *source) request(options metav1.ListOptions) *rest.Request {
	prefix := path.Join("/apis", s.resource.Group)
	if s.resource.Group == "" {
		prefix = "/api"
	}
	return s.builtIn.Get().AbsPath(prefix, s.version, s.resource.Resource).VersionedParams(&options, metav1.ParameterCodec)
}

// watch gives up on a server that does not begin to answer, or does not end the watch when it was asked to.
func (s *source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	watchdog := time.AfterFunc(patience, cancel)
	stop := func() {
		watchdog.Stop()
		cancel()
	}
	options.Watch = true
	var changes watch.Interface
	var err error
	if s.resource.Custom {
		changes, err = s.custom.Resource(s.versioned()).Watch(ctx, options)
	} else {
		changes, err = s.request(options).Watch(ctx)
	}
	if err != nil {
		stop()
		return nil, err
	}
	if watchdog.Stop(); options.TimeoutSeconds != nil {
		watchdog.Reset(time.Duration(*options.TimeoutSeconds)*time.Second + patience)
	}
	entries := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(entries)
	go func() {
		defer close(entries)
		defer stop()
		defer changes.Stop()
		s.forward(changes.ResultChan(), entries, proxy.StopChan())
	}()
	return proxy, nil
}

// forward stands in for watch.Filter, whose goroutine stays behind if the reader stops first.
func (s *source) forward(from <-chan watch.Event, to chan<- watch.Event, stopped <-chan struct{}) {
	for {
		select {
		case <-stopped:
			return
		case change, open := <-from:
			if !open {
				return
			}
			if change.Type != watch.Error {
				var err error
				if change.Object, err = s.cut(change.Object); err != nil {
					change = watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
				}
			}
			select {
			case to <- change:
			case <-stopped:
				return
			}
		}
	}
}

func (s *source) cut(received runtime.Object) (*entry, error) {
	object, err := meta.Accessor(received)
	if err != nil {
		return nil, err
	}
	cut := &entry{ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}}
	if loose, ok := received.(*unstructured.Unstructured); ok {
		object = s.resource.New()
		document, err := loose.MarshalJSON()
		if err == nil {
			err = json.Unmarshal(document, object)
		}
		// A CNI's schema may differ from ours in one field; the others were decoded.
		if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mismatch {
			return nil, fmt.Errorf("read %s %s: %w", s.resource.Kind, cut.Name, err)
		}
	}
	if cut.Name != "" { // A bookmark has none.
		cut.fact = s.resource.Fact(object)
	}
	return cut, nil
}
