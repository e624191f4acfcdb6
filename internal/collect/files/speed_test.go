package files

import (
	"bytes"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/test/bigcluster"
)

// BenchmarkRead is for profiles. The published figures come from test/bigcluster, which runs the binary.
func BenchmarkRead(b *testing.B) {
	for _, format := range []string{"json", "yaml"} {
		b.Run(format, func(b *testing.B) {
			var saved bytes.Buffer
			if err := (bigcluster.Cluster{Nodes: 100, Pods: 3000}).Write(&saved, bigcluster.Form{YAML: format == "yaml", ManagedFields: true}); err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(saved.Len()))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Read(b.Context(), &snapshot.Snapshot{}, []string{Stdin}, bytes.NewReader(saved.Bytes())); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// D12.
func BenchmarkBlankLines(b *testing.B) {
	packed := gzipped(strings.Repeat("\n", 60<<20) + sampleYAML)
	for b.Loop() {
		readText(b, packed)
	}
}

// D12.
func TestBlankLinesAreSkippedAndStillCounted(t *testing.T) {
	_, err := tryRead(t, gzipped(strings.Repeat("\n", 1<<20)+"apiVersion: v1\nkind: Pod\nspec: [\n"), Stdin)
	expectError(t, err, "line 10485")
}
