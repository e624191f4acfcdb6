package archive

import (
	"bytes"
	"compress/gzip"
	stdjson "encoding/json"
	"flag"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	_ "github.com/podberth/podberth/test/nocloud"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/podberth/podberth/internal/snapshot"
)

var update = flag.Bool("update", false, "add new fields to the golden archive, once the old ones have been checked")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// filled has a value in every field that an archive stores.
func filled() *snapshot.Snapshot {
	at := time.Date(2026, time.March, 1, 4, 30, 0, 0, time.UTC)
	snap := &snapshot.Snapshot{}
	randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
		func(v *bool, _ randfill.Continue) { *v = true },
		func(v *int, _ randfill.Continue) { *v = 1 },
		func(v *int64, _ randfill.Continue) { *v = 1 },
		func(v *string, _ randfill.Continue) { *v = "a" },
		func(v *stdjson.RawMessage, _ randfill.Continue) { *v = []byte(`{"a":1}`) },
		func(v *time.Time, _ randfill.Continue) { *v = at },
		func(v *metav1.Time, _ randfill.Continue) { v.Time = at },
		func(v *intstr.IntOrString, _ randfill.Continue) { *v = intstr.FromString("10%") },
		func(v *netip.Addr, _ randfill.Continue) { *v = netip.MustParseAddr("10.0.0.1") },
		func(v *netip.Prefix, _ randfill.Continue) { *v = netip.MustParsePrefix("10.0.0.0/24") },
	).Fill(snap)
	nameWords(reflect.ValueOf(snap))
	return snap
}

// nameWords replaces the random text that named string types get.
func nameWords(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		if v.CanSet() && v.String() != "10%" {
			v.SetString("a")
		}
	case reflect.Pointer:
		nameWords(v.Elem())
	case reflect.Slice:
		nameWords(v.Index(0))
	case reflect.Map:
		value := v.MapIndex(v.MapKeys()[0])
		v.Clear()
		v.SetMapIndex(reflect.ValueOf("a").Convert(v.Type().Key()), value)
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				nameWords(field)
			}
		}
	default:
	}
}

func encoded(snap *snapshot.Snapshot) []byte {
	var packed bytes.Buffer
	must(0, Encode(&packed, snap))
	return packed.Bytes()
}

func unpacked(packed []byte) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
}

var exactly = []cmp.Option{cmpopts.IgnoreUnexported(snapshot.Snapshot{}), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})}

func TestEveryFieldSurvives(t *testing.T) {
	// An empty selector selects every pod, and none selects none.
	empties := &snapshot.Snapshot{Budgets: []*snapshot.Budget{{}, {Selector: &metav1.LabelSelector{}, MaxUnavailable: new(intstr.FromInt32(0))}}}
	empties.Cloud.Cluster = &snapshot.ManagedCluster{PodSubnets: []string{}}
	for _, want := range []*snapshot.Snapshot{filled(), empties} {
		got := &snapshot.Snapshot{ObservedAt: want.ObservedAt, ClockGuessed: want.ClockGuessed}
		Merge(got, must(Decode(bytes.NewReader(unpacked(encoded(want))))))
		if diff := cmp.Diff(want, got, exactly...); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

// When this fails, a field of the snapshot was renamed, removed or given another type, and archives that people hold would lose it.
func TestVersion1StillReads(t *testing.T) {
	path := filepath.Join("testdata", "version1.json")
	golden := must(os.ReadFile(path))
	var want, got any
	must(0, json.Unmarshal(golden, &want))
	must(0, json.Unmarshal(unpacked(encoded(must(Decode(bytes.NewReader(golden))))), &got))
	if diff := cmp.Diff(want, got); diff != "" || !Begins(golden) {
		t.Fatalf("(-stored +read):\n%s", diff)
	}
	if current := jsontext.Value(unpacked(encoded(filled()))); *update {
		must(0, current.Indent())
		must(0, os.WriteFile(path, append(current, '\n'), 0o600))
	}
}

func TestTheSameEvidenceGivesTheSameBytes(t *testing.T) {
	snap := filled()
	for _, key := range strings.Fields("b c d e f g h i j k") {
		snap.Pods[0].Labels[key] = key
	}
	if first, second := encoded(snap), encoded(snap); !bytes.Equal(first, second) {
		t.Error("two archives of one snapshot differ")
	}
}

func TestRefusals(t *testing.T) {
	for rest, want := range map[string]string{
		`"archiveVersion": 2, "evidence": {"Pods": 7}}`:                    "has version 2 and this podberth reads up to version 1; upgrade",
		`"archiveVersion": 1, "evidence": {"Pods": [{"Na`:                  "damaged",
		`"archiveVersion": 1, "evidence": {"Pods": [null]}}`:               "null in place of an object",
		`"archiveVersion": 1, "evidence": {"Cloud": {"Subnets": [null]}}}`: "null in place of an object",
		`"evidence": {}}`: "its version or its evidence is missing",
	} {
		if _, err := Decode(strings.NewReader(`{"archive": "podberth-snapshot", ` + rest)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rest, err, want)
		}
	}
}

func TestSaveIsPrivateAndAllOrNothing(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "saved")
	must(0, os.WriteFile(path, []byte("old"), 0o644))
	must(0, Save(path, filled()))
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("got mode %v", mode)
	}
	unwritable := &snapshot.Snapshot{ObservedAt: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}
	if err := Save(path, unwritable); err == nil {
		t.Error("a year of five digits was saved")
	}
	if !bytes.Equal(must(os.ReadFile(path)), encoded(filled())) || len(must(os.ReadDir(folder))) != 1 {
		t.Errorf("a failed save left %v", must(os.ReadDir(folder)))
	}
}
