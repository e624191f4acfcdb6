// Command crdschema adds our descriptions and validation rules to the CRDs that controller-gen
// derives from Kubernetes' Go types, which we cannot annotate. It fails on a field left undescribed.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// overlay holds, by field path, the schema keywords to set. "." is the object, and "[]" a list's item.
type overlay map[string]json.RawMessage

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: crdschema SCHEMA.yaml CRD-DIRECTORY")
	}
	var schema struct {
		Files map[string]overlay `json:"files"`
	}
	if err := read(os.Args[1], &schema); err != nil {
		log.Fatal(err)
	}
	for name, fields := range schema.Files {
		if err := describe(filepath.Join(os.Args[2], name), fields); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
	}
}

func read[T any](path string, into *T) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(content, into)
}

func describe(path string, fields overlay) error {
	var crd struct {
		APIVersion string                                       `json:"apiVersion"`
		Kind       string                                       `json:"kind"`
		Metadata   json.RawMessage                              `json:"metadata"`
		Spec       apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
	}
	if err := read(path, &crd); err != nil {
		return err
	}
	if err := fields.apply(".", crd.Spec.Versions[0].Schema.OpenAPIV3Schema); err != nil {
		return err
	}
	if len(fields) > 0 {
		return fmt.Errorf("no such fields: %v", slices.Sorted(maps.Keys(fields)))
	}
	content, err := yaml.Marshal(crd)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte("---\n"), content...), 0o600)
}

// apply sets the keywords of one field and those below it, and removes them from the overlay.
func (o overlay) apply(path string, field *apiextensionsv1.JSONSchemaProps) error {
	var problems []error
	if keywords, found := o[path]; found {
		delete(o, path)
		problems = append(problems, yaml.UnmarshalStrict(keywords, field))
	}
	if field.Items != nil {
		field.Items.Schema.Description = "One entry."
		problems = append(problems, o.apply(path+"[]", field.Items.Schema))
	}
	for name, child := range field.Properties {
		childPath := path + "." + name
		if path == "." {
			childPath = "." + name
		}
		if childPath != ".metadata" {
			problems = append(problems, o.apply(childPath, &child))
			field.Properties[name] = child
		}
	}
	if field.Description == "" {
		problems = append(problems, fmt.Errorf("%s has no description", path))
	}
	return errors.Join(problems...)
}
