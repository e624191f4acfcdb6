package pasted

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// field is a "Name: value" line of a description, with the deeper lines below it.
type field struct {
	name, value string
	below       []string
}

type fields []field

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

func parseFields(lines []string) fields {
	var parsed fields
	column := 0
	for _, line := range lines {
		switch {
		case line == "":
		case len(parsed) > 0 && indentOf(line) > column:
			parsed[len(parsed)-1].below = append(parsed[len(parsed)-1].below, line)
		default:
			column = indentOf(line)
			parsed = append(parsed, parseField(line))
		}
	}
	return parsed
}

func parseField(line string) field {
	name, value, _ := strings.Cut(line, ":")
	if value = strings.TrimSpace(value); value == "<none>" || value == "<unset>" {
		value = ""
	}
	return field{name: strings.TrimSpace(name), value: value}
}

func (fs fields) get(name string) field {
	for _, f := range fs {
		if f.name == name {
			return f
		}
	}
	return field{}
}

func (fs fields) has(name string) bool      { return fs.get(name).name != "" }
func (fs fields) value(name string) string  { return fs.get(name).value }
func (fs fields) within(name string) fields { return parseFields(fs.get(name).below) }

func (fs fields) number(name string) int32 {
	n, _ := strconv.ParseInt(fs.value(name), 10, 32) // An absent number is 0.
	return int32(n)
}

// lines returns a value that has one entry to a line.
func (fs fields) lines(name string) []string {
	f := fs.get(name)
	var lines []string
	for _, line := range append([]string{f.value}, f.below...) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func (fs fields) pairs(name, separator string) map[string]string {
	var pairs map[string]string
	for _, line := range fs.lines(name) {
		if key, value, found := strings.Cut(line, separator); found {
			if pairs == nil {
				pairs = map[string]string{}
			}
			pairs[key] = strings.TrimSpace(value)
		}
	}
	return pairs
}

func (fs fields) resources(name string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, f := range fs.within(name) {
		addQuantity(list, f.name, f.value)
	}
	return list
}

func addQuantity(list corev1.ResourceList, name, value string) {
	if quantity, err := resource.ParseQuantity(value); err == nil {
		list[corev1.ResourceName(name)] = quantity
	}
}

func (fs fields) time(name string) metav1.Time { return parseTime(fs.value(name)) }

func (fs fields) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: fs.value("Name"), Namespace: fs.value("Namespace"), CreationTimestamp: fs.time("CreationTimestamp"),
		Labels: fs.pairs("Labels", "="), Annotations: fs.pairs("Annotations", ":"),
	}
}

func parseTime(value string) metav1.Time {
	at, _ := time.Parse(time.RFC1123Z, value) // What is not a time is zero.
	return metav1.NewTime(at.UTC())
}

// agePattern is an age as kubectl writes it, such as 3m20s or 2d4h.
const agePattern = `(?:(?:\d+[smhdy])+|<unknown>|<invalid>)`

var (
	agePart  = regexp.MustCompile(`(\d+)([smhdy])`)
	ageUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "y": 365 * 24 * time.Hour}
)

func parseAge(value string) (age time.Duration) {
	const longest = 100 * 365 * 24 * time.Hour
	for _, part := range agePart.FindAllStringSubmatch(value, 2) {
		n, _ := strconv.ParseInt(part[1], 10, 64) // Too many digits give the largest number.
		unit := ageUnits[part[2]]
		age += time.Duration(min(n, int64(longest/unit))) * unit
	}
	return age
}
