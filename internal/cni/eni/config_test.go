package eni

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
)

func TestAddressLimit(t *testing.T) {
	for name, test := range map[string]struct {
		instanceType string
		config       Config
		want         int
	}{
		"single addresses":      {"m5.large", Config{}, 27},
		"prefixes":              {"m5.large", Config{Prefixes: true}, 432},
		"no prefixes on Xen":    {"t2.medium", Config{Prefixes: true}, 15},
		"the trunk takes one":   {"m5.large", Config{PodENI: true}, 18},
		"deductions add up":     {"m5.large", Config{PodENI: true, CustomNetworking: true}, 9},
		"MAX_ENI only lowers":   {"m5.large", Config{MaxENI: 9}, 27},
		"nothing left for pods": {"m5.large", Config{MaxENI: 1, PodENI: true, CustomNetworking: true}, 0},
	} {
		if got := test.config.AddressLimit(mustShape(t, test.instanceType)); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestHolding(t *testing.T) {
	for name, test := range map[string]struct {
		settings snapshot.Settings
		pods     int
		want     Holding
	}{
		"idle":                         {nil, 0, Holding{1, 9, 0}},
		"the first pod takes an ENI":   {nil, 1, Holding{2, 18, 0}},
		"a bad value is the default":   {snapshot.Settings{"WARM_ENI_TARGET": "-3"}, 1, Holding{2, 18, 0}},
		"a minimum alone caps":         {snapshot.Settings{"MINIMUM_IP_TARGET": "5"}, 20, Holding{1, 5, 0}},
		"none warm, one free":          {snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true"}, 15, Holding{1, 16, 1}},
		"none warm, none free":         {snapshot.Settings{"ENABLE_PREFIX_DELEGATION": "true"}, 16, Holding{1, 32, 2}},
		"a huge target fills the node": {snapshot.Settings{"WARM_ENI_TARGET": "9223372036854775807"}, 1, Holding{3, 27, 0}},
	} {
		if got := ParseConfig(test.settings).Holding(mustShape(t, "m5.large"), test.pods); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestShapePrefersTheAccountAndNeverGuesses(t *testing.T) {
	told := snapshot.InstanceType{Name: "m5.large", Interfaces: 4, AddressesPerInterface: 12}
	s := &snapshot.Snapshot{Cloud: snapshot.Cloud{InstanceTypes: []*snapshot.InstanceType{&told}}}
	if got, _ := Shape(s, "m5.large"); got != told {
		t.Errorf("got %+v, want the account's %+v", got, told)
	}
	if got, known := Shape(s, "m5.7xlarge"); known {
		t.Errorf("an unknown type gave %+v", got)
	}
}

func TestLarger(t *testing.T) {
	for from, want := range map[string]string{"t3.small": "t3.medium", "m5.xlarge": "m5.4xlarge", "m5.4xlarge": "m5.16xlarge", "m5.24xlarge": ""} {
		if got, _ := Larger(mustShape(t, from)); got.Name != want {
			t.Errorf("larger than %s: got %q, want %q", from, got.Name, want)
		}
	}
}
