package files

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// section is the typed lists that lie together, as `kubectl cluster-info dump` writes them for one namespace.
type section struct {
	folder     string
	lists      map[string]*list
	namespaces map[string]bool
}

// coverLists records what the saved lists are complete for.
func (r *reader) coverLists() {
	lists := r.withoutPages()
	for _, l := range lists {
		// A bundle names each file after its namespace, which an empty list does not show.
		name := strings.TrimSuffix(path.Base(l.file.name), path.Ext(l.file.name))
		if l.objects == 0 && len(l.namespaces) == 0 && r.namespaces.Has(name) {
			l.namespaces[name] = true
		}
	}
	inWideDump := placeDumps(lists)
	// covered says of each listing whether its list spans the cluster.
	covered := map[snapshot.Listing]bool{}
	for _, l := range lists {
		if l.resource != nil && l.objects == 0 {
			l.kinds[l.resource.Kind] = l.resource.Namespaced
		}
		// One kubectl command lists each of its kinds in the same namespaces.
		for kind, namespaced := range l.kinds {
			if !namespaced {
				covered[snapshot.Listing{Kind: kind}] = false
				continue
			}
			for namespace := range l.namespaces {
				listing := snapshot.Listing{Kind: kind, Namespace: namespace}
				covered[listing] = covered[listing] || len(l.namespaces) > 1 || inWideDump[l]
			}
		}
	}
	r.joinNamespaces(covered)
	for _, listing := range slices.SortedFunc(maps.Keys(covered), snapshot.Listing.Compare) {
		listing.Wide = covered[listing]
		r.snap.Coverage = append(r.snap.Coverage, listing)
	}
}

// joinNamespaces records a kind as complete where it has a list for each of the cluster's namespaces.
func (r *reader) joinNamespaces(covered map[snapshot.Listing]bool) {
	for _, resource := range extract.Resources() {
		lacksList := func(namespace string) bool {
			_, found := covered[snapshot.Listing{Kind: resource.Kind, Namespace: namespace}]
			return !found
		}
		if len(r.namespaces) > 1 && !slices.ContainsFunc(r.namespaces.UnsortedList(), lacksList) {
			covered[snapshot.Listing{Kind: resource.Kind}] = false
		}
	}
}

// withoutPages returns the lists that are whole, and makes a gap of each that is not.
// The last page has no token, but it shares its version with the others.
func (r *reader) withoutPages() []*list {
	paged := map[string]bool{}
	for _, l := range r.lists {
		if !l.continues {
			continue
		}
		paged[l.itemKind+"@"+l.version] = l.version != ""
		for _, kind := range slices.Sorted(maps.Keys(l.kinds)) {
			r.snap.Gaps = append(r.snap.Gaps, snapshot.Gap{
				Kind: kind, MayHideCause: true,
				Summary: fmt.Sprintf("%s is only one page of the %s objects: it has a continue token", l.file.name, kind),
				Remedy:  "Save the list with kubectl get, which fetches every page.",
				Command: fmt.Sprintf("kubectl get %s -A -o json", kind),
			})
		}
	}
	return slices.DeleteFunc(r.lists, func(l *list) bool { return l.continues || paged[l.itemKind+"@"+l.version] })
}

// placeDumps gives each empty list of a dump its namespace, and returns the lists of a dump that spans the cluster.
func placeDumps(lists []*list) map[*list]bool {
	dumped := map[*list]bool{}
	namespaces := map[string]bool{}
	for _, s := range sections(lists) {
		// No one saves replication controllers but the dump, whose folders are named for their namespaces.
		if s.lists["ReplicationController"] != nil && len(s.namespaces) == 0 && s.lists["Pod"] != nil && s.lists["Pod"].file != s.lists["ReplicationController"].file {
			s.namespaces[path.Base(s.folder)] = true
		}
		if s.lists["Pod"] == nil || len(s.lists) < 3 || len(s.namespaces) != 1 {
			continue
		}
		maps.Copy(namespaces, s.namespaces)
		for _, l := range s.lists {
			l.namespaces, dumped[l] = s.namespaces, true
		}
	}
	// Without -A, a dump has kube-system and the current namespace.
	if !namespaces[metav1.NamespaceSystem] || len(namespaces) <= 2 {
		return nil
	}
	return dumped
}

// sections groups the namespaced typed lists by folder. In a stream, a kind that comes again begins the next section.
func sections(lists []*list) []*section {
	var all []*section
	open := map[string]*section{}
	for _, l := range lists {
		if l.itemKind == "" || l.resource != nil && !l.resource.Namespaced {
			continue
		}
		folder := path.Dir(l.file.name)
		s := open[folder]
		if s == nil || s.lists[l.itemKind] != nil {
			s = &section{folder: folder, lists: map[string]*list{}, namespaces: map[string]bool{}}
			open[folder], all = s, append(all, s)
		}
		s.lists[l.itemKind] = l
		maps.Copy(s.namespaces, l.namespaces)
	}
	return all
}
