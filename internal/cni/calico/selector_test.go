package calico

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
)

func TestSelector(t *testing.T) {
	labels := snapshot.Labels{"topology.kubernetes.io/zone": "dc1-a", "rack": "7"}
	for expression, want := range map[string]bool{
		``:                                       true,
		`all()`:                                  true,
		`!all()`:                                 false,
		`topology.kubernetes.io/zone == "dc1-a"`: true,
		`rack != '7'`:                            false,
		`absent != '7'`:                          true,
		`has(rack) && !has(gpu)`:                 true,
		`rack in {'1', '7'}`:                     true,
		`rack not in {"7"}`:                      false,
		`rack == '7' || rack == '1' && has(gpu)`: true,
		`(rack == '7' || rack == '1') && has(x)`: false,
		`topology.kubernetes.io/zone starts with 'dc1' && rack ends with '7' && rack contains '7'`: true,
	} {
		if selects := parseSelector(expression); selects == nil || selects(labels) != want {
			t.Errorf("%q: parsed %t, want a result of %t", expression, selects != nil, want)
		}
	}
	for _, broken := range []string{`rack ==`, `(all()`, `rack in {7}`, `rack`, `all() all()`, `rack in {'1'`} {
		if parseSelector(broken) != nil {
			t.Errorf("%q was accepted", broken)
		}
	}
}
