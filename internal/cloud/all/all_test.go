package all

import (
	"testing"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

func TestAProviderIDNamesAtMostOneCloud(t *testing.T) {
	for id, want := range map[string]snapshot.Provider{
		"aws:///eu-west-1a/i-0abc":                     "aws",
		"qcloud:///100003/ins-abc":                     "tencent",
		"azure:///subscriptions/s/virtualMachines/vm0": "azure",
		"gce://project/europe-west1-b/node":            "gcp",
		"cn-hangzhou.i-bp1abc":                         "alibaba",
		"hcloud://1234":                                "",
		"":                                             "",
	} {
		for _, p := range Providers {
			if got := p.Runs(&snapshot.Node{ProviderID: id}); got != (p.Name == want) {
				t.Errorf("%s runs %q: %t", p.Name, id, got)
			}
		}
	}
}

func TestNoCloudIsTheDefault(t *testing.T) {
	s := &snapshot.Snapshot{Nodes: []*snapshot.Node{{ProviderID: "hcloud://1"}, {}}}
	if got := Providers.Of(s); got != cloud.Unknown {
		t.Errorf("nodes of an unknown cloud are taken for %s's", got.Title)
	}
}
