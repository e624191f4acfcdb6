// Package files fills a snapshot from saved evidence, which it recognises by content.
package files

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/collect/cloudreply"
	"github.com/podberth/podberth/internal/collect/project"
	"github.com/podberth/podberth/internal/snapshot"
)

type reader struct {
	snap  *snapshot.Snapshot
	texts []text
	notes []string

	replies cloudreply.Saved
}

type text struct{ name, content string }

// Read adds the evidence in files, folders and "-" to a snapshot, which the caller then seals.
// The notes say what was skipped.
func Read(_ context.Context, snap *snapshot.Snapshot, paths []string, stdin io.Reader) (notes []string, err error) {
	r := &reader{snap: snap}
	for _, name := range paths {
		var content []byte
		if name == "-" {
			content, err = io.ReadAll(stdin)
		} else if info, statErr := os.Stat(name); statErr == nil && info.IsDir() {
			err = r.walk(os.DirFS(name))
		} else {
			content, err = os.ReadFile(name)
		}
		if err == nil && content != nil {
			err = r.file(name, content)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.finish(), nil
}

// ReadFS is Read for every file of a file system.
func ReadFS(_ context.Context, snap *snapshot.Snapshot, fsys fs.FS) (notes []string, err error) {
	r := &reader{snap: snap}
	if err := r.walk(fsys); err != nil {
		return nil, err
	}
	return r.finish(), nil
}

func (r *reader) walk(fsys fs.FS) error {
	return fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(fsys, name)
		if err != nil {
			return err
		}
		return r.file(name, content)
	})
}

type header struct {
	APIVersion, Kind string
	Items            []json.RawMessage
}

func (r *reader) file(name string, content []byte) error {
	for part := range bytes.SplitSeq(content, []byte("\n---\n")) {
		var head header
		document, err := yaml.YAMLToJSON(part)
		if err != nil || json.Unmarshal(document, &head) != nil {
			r.texts = append(r.texts, text{name, string(part)})
			continue
		}
		if head.Kind == "" {
			if err := r.cloud(name, document); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			continue
		}
		items := head.Items
		if !strings.HasSuffix(head.Kind, "List") {
			items = []json.RawMessage{document}
		}
		shown, namespaces := map[snapshot.Listing]bool{}, map[string]bool{}
		for _, item := range items {
			var own struct{ APIVersion, Kind string }
			own.APIVersion, own.Kind = head.APIVersion, strings.TrimSuffix(head.Kind, "List")
			if err := json.Unmarshal(item, &own); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			resource, known := project.ResourceFor(own.APIVersion, own.Kind)
			if !known {
				continue
			}
			object := resource.New()
			if err := json.Unmarshal(item, object); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			r.snap.Add(resource.Fact(object))
			shown[snapshot.Listing{Kind: resource.Kind, Namespace: object.GetNamespace()}] = true
			if resource.Namespaced {
				namespaces[object.GetNamespace()] = true
			}
		}
		for listing := range shown {
			if listing.Wide = listing.Namespace != "" && len(namespaces) > 1; head.Items != nil {
				r.snap.Coverage = append(r.snap.Coverage, listing)
			}
		}
	}
	return nil
}

func (r *reader) cloud(name string, document []byte) error {
	if isReply, err := r.replies.Add(name, document); isReply || err != nil {
		return err
	}
	r.notes = append(r.notes, "skipped "+name+": it holds no evidence that podberth reads")
	return nil
}

func (r *reader) finish() []string {
	for _, t := range r.texts {
		for _, pod := range r.snap.Pods {
			if pod.Component != nil && strings.HasPrefix(path.Base(t.name), pod.Name) {
				log := &snapshot.Log{Pod: pod.Key, Node: pod.Node}
				for line := range strings.Lines(t.content) {
					project.AddLogLine(log, line)
				}
				r.snap.Logs = append(r.snap.Logs, log)
			}
		}
	}
	r.replies.Fill(r.snap)
	return r.notes
}
