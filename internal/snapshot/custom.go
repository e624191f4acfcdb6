package snapshot

import "encoding/json"

// Custom is a custom resource whose fields only its CNI knows. It lets a CNI keep facts of its own type.
type Custom struct {
	Meta
	// Data is that type as JSON. Archives store it, so its fields may be added to but never renamed.
	Data json.RawMessage
}

// NewCustom stores what a CNI keeps of a custom resource. It returns nil for a value that JSON cannot hold.
func NewCustom[T any](data T) *Custom {
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil
	}
	return &Custom{Data: encoded}
}

// Decoded is a Custom with its data in the CNI's own type.
type Decoded[T any] struct {
	*Meta
	Data T
}

// CustomOfKind decodes the custom resources of a kind, in order of namespace and name.
// Each call decodes them again. It leaves out one whose data does not fit the type.
func CustomOfKind[T any](s *Snapshot, kind Kind) []Decoded[T] {
	var all []Decoded[T]
	for _, custom := range s.Custom {
		decoded := Decoded[T]{Meta: &custom.Meta}
		if custom.Kind == kind && json.Unmarshal(custom.Data, &decoded.Data) == nil {
			all = append(all, decoded)
		}
	}
	return all
}
