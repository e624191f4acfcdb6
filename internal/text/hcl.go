package text

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

var hclTemplates = strings.NewReplacer("${", "$${", "%{", "%%{")

// HCL fills the %s of a Terraform template with string literals, in which no value can start an expression.
func HCL(format string, values ...string) string {
	quoted := make([]any, len(values))
	for i, value := range values {
		quoted[i] = hclTemplates.Replace(strconv.Quote(Clean(value)))
	}
	return fmt.Sprintf(format, quoted...)
}

// HCLMap returns the entries of a map, one to a line after an indent, aligned as terraform fmt does.
func HCLMap[M ~map[string]string](indent string, entries M) (lines string) {
	width := 0
	for key := range entries {
		width = max(width, len(HCL("%s", key)))
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines += fmt.Sprintf("%s%-*s = %s\n", indent, width, HCL("%s", key), HCL("%s", entries[key]))
	}
	return lines
}
