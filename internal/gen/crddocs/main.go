// Command crddocs writes the CRD reference page from the CRDs.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/podberth/podberth/internal/act/install"
)

const heading = `<!-- Generated from api/crds by go generate ./... Do not edit. -->

# CRD reference

` + "`podberth install`" + ` applies these. [Eviction](eviction.md) and [drain](drain.md) explain their use.
`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: crddocs PAGE.md")
	}
	manifests, err := install.Manifests()
	if err != nil {
		log.Fatal(err)
	}
	var page strings.Builder
	page.WriteString(heading)
	for _, manifest := range manifests {
		writeCRD(&page, manifest.CRD.Spec)
	}
	if err := os.WriteFile(os.Args[1], []byte(page.String()), 0o600); err != nil {
		log.Fatal(err)
	}
}

func writeCRD(page *strings.Builder, crd apiextensionsv1.CustomResourceDefinitionSpec) {
	for _, version := range crd.Versions {
		schema := version.Schema.OpenAPIV3Schema
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n", crd.Names.Kind, cell(schema.Description))
		fmt.Fprintf(page, "API version `%s/%s`, scope %s, short name `%s`.\n\n", crd.Group, version.Name, crd.Scope, strings.Join(crd.Names.ShortNames, "`, `"))
		page.WriteString("| Field | Type | Meaning | Rules |\n|---|---|---|---|\n")
		for _, part := range []string{"spec", "status"} {
			writeField(page, part, schema.Properties[part], slices.Contains(schema.Required, part))
		}
	}
}

func writeField(page *strings.Builder, path string, field apiextensionsv1.JSONSchemaProps, required bool) {
	rules := rulesOf(field)
	if required {
		rules = slices.Insert(rules, 0, "required")
	}
	kind, inner, innerPath := field.Type, field, path
	if field.Items != nil {
		inner, innerPath = *field.Items.Schema, path+"[]"
		kind, rules = "list of "+inner.Type, append(rules, rulesOf(inner)...)
	}
	if field.Format == "date-time" {
		kind = "time"
	}
	fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", path, kind, cell(field.Description), cell(strings.Join(rules, "; ")))
	for _, name := range slices.Sorted(maps.Keys(inner.Properties)) {
		writeField(page, innerPath+"."+name, inner.Properties[name], slices.Contains(inner.Required, name))
	}
}

func rulesOf(field apiextensionsv1.JSONSchemaProps) []string {
	var rules, values []string
	for _, value := range field.Enum {
		values = append(values, "`"+strings.Trim(string(value.Raw), `"`)+"`")
	}
	if len(values) > 0 {
		rules = append(rules, "one of "+strings.Join(values, ", "))
	}
	if field.Default != nil {
		rules = append(rules, fmt.Sprintf("default `%s`", field.Default.Raw))
	}
	if field.Minimum != nil {
		rules = append(rules, fmt.Sprintf("at least %.0f", *field.Minimum))
	}
	if field.Maximum != nil {
		rules = append(rules, fmt.Sprintf("at most %.0f", *field.Maximum))
	}
	if field.MaxItems != nil {
		rules = append(rules, fmt.Sprintf("at most %d entries", *field.MaxItems))
	}
	if field.MaxLength != nil {
		rules = append(rules, fmt.Sprintf("at most %d characters", *field.MaxLength))
	}
	for _, validation := range field.XValidations {
		rules = append(rules, validation.Message)
	}
	return rules
}

func cell(content string) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(content), " "), "|", `\|`)
}
