package eni

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
)

// published reads a table that AWS publishes. The tables are kept beside the repository.
func published(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("../../../../shared/data", name))
	if err != nil {
		t.Skipf("the published table is not beside the repository: %v", err)
	}
	return string(content)
}

func publishedRows(t *testing.T, name string, want int) []map[string]string {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(published(t, name))).ReadAll()
	if err != nil || len(records) != want+1 {
		t.Fatalf("%s: %d records, error %v; want a header and %d rows", name, len(records), err, want)
	}
	var rows []map[string]string
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, column := range records[0] {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func mustShape(t *testing.T, name string) snapshot.InstanceType {
	t.Helper()
	shape, known := Shape(&snapshot.Snapshot{}, name)
	if !known {
		t.Fatalf("%s is not known", name)
	}
	return shape
}

func warmTargets(row map[string]string, prefixes bool) Config {
	return ParseConfig(snapshot.Settings{
		"ENABLE_PREFIX_DELEGATION": strconv.FormatBool(prefixes),
		"WARM_ENI_TARGET":          row["warm_eni_target"], "WARM_PREFIX_TARGET": row["warm_prefix_target"],
		"WARM_IP_TARGET": row["warm_ip_target"], "MINIMUM_IP_TARGET": row["minimum_ip_target"],
	})
}

func TestPublishedLimits(t *testing.T) {
	maxPods := map[string]int{}
	for line := range strings.Lines(published(t, "aws-eni-max-pods.txt")) {
		if row := strings.Fields(line); len(row) == 2 {
			maxPods[row[0]] = count(row[1], -1)
		}
	}
	for _, row := range publishedRows(t, "aws-instance-limits.csv", 1391) {
		want := snapshot.InstanceType{
			Name: row["instance_type"], Interfaces: count(row["eni_limit"], -1), AddressesPerInterface: count(row["ipv4_per_eni"], -1),
			SupportsPrefixes: row["hypervisor"] == "nitro" || row["bare_metal"] == "true",
		}
		if got := DefaultMaxPods(want); got != maxPods[want.Name] {
			t.Errorf("%s: max-pods %d, published %d", want.Name, got, maxPods[want.Name])
		}
		if got, _ := Shape(&snapshot.Snapshot{}, want.Name); got != want {
			t.Errorf("bundled %+v, published %+v", got, want)
		}
	}
}

func TestPublishedWarmAddresses(t *testing.T) {
	for i, row := range publishedRows(t, "aws-warm-ip-targets.csv", 16) {
		got := warmTargets(row, false).Holding(mustShape(t, row["instance_type"]), count(row["pods"], -1))
		want := Holding{Interfaces: count(row["attached_enis"], -1), Addresses: count(row["attached_secondary_ips"], -1)}
		if got != want {
			t.Errorf("row %d: got %+v, published %+v", i+1, got, want)
		}
	}
}

func TestPublishedWarmPrefixes(t *testing.T) {
	for i, row := range publishedRows(t, "aws-warm-prefix-targets.csv", 20) {
		pods := count(row["pods"], -1)
		want := Holding{Interfaces: count(row["enis"], -1), Addresses: pods + count(row["unused_ips"], -1), Prefixes: count(row["attached_prefixes"], -1)}
		switch i + 1 { // These rows contradict the allocator's code.
		case 10:
			want.Prefixes, want.Addresses = 2, 32
		case 15, 16, 20:
			want.Interfaces = 1
		}
		if got := warmTargets(row, true).Holding(mustShape(t, row["instance_type"]), pods); got != want {
			t.Errorf("row %d: got %+v, want %+v", i+1, got, want)
		}
	}
}

func TestPublishedWorkedExamples(t *testing.T) {
	for _, row := range publishedRows(t, "aws-worked-examples.csv", 3) {
		config := Config{CustomNetworking: row["custom_networking"] == "true", Prefixes: row["prefix_delegation"] == "true"}
		if got := config.AddressLimit(mustShape(t, row["instance_type"])) + HostNetworkPods; got != count(row["max_pods"], -1) {
			t.Errorf("%v: got %d", row, got)
		}
	}
}

// The resource controller's table counts the interfaces of further network cards too, so 33 of its types differ.
func TestPublishedBranchLimits(t *testing.T) {
	differing := 0
	for _, row := range publishedRows(t, "aws-branch-eni-limits.csv", 1164) {
		shape, known := Shape(&snapshot.Snapshot{}, row["instance_type"])
		interfaces, got := count(row["interfaces"], -1), Config{PodENI: true}.AddressLimit(shape)
		switch want := (interfaces - 1) * (count(row["ipv4_per_interface"], -1) - 1); {
		case !known:
		case shape.Interfaces != interfaces:
			differing++
		case got != want:
			t.Errorf("%s: %d addresses beside the trunk, published %d", shape.Name, got, want)
		}
	}
	if differing != 33 {
		t.Errorf("%d types differ in their interfaces, want 33", differing)
	}
}
