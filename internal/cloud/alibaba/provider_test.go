package alibaba

import (
	"testing"

	"github.com/podberth/podberth/internal/snapshot"
)

func TestProviderIDNeedsNoScheme(t *testing.T) {
	for id, want := range map[string]bool{
		"cn-hangzhou.i-bp1abc": true, "alicloud://ap-southeast-1.i-t4nabc": true,
		"i-bp1abc": false, "node-1.example.com": false,
	} {
		if got := Provider.Runs(&snapshot.Node{ProviderID: id}); got != want {
			t.Errorf("%q: got %t", id, got)
		}
	}
}

func TestCommandsTakeTheRegionAndInstanceFromTheProviderID(t *testing.T) {
	for id, want := range map[string]string{
		"cn-hangzhou.i-bp1abc": "--RegionId cn-hangzhou --InstanceId i-bp1abc",
		"":                     "--RegionId REGION --InstanceId INSTANCE",
	} {
		if got := ShowENIs(&snapshot.Node{ProviderID: id}); got != "aliyun ecs DescribeNetworkInterfaces "+want {
			t.Errorf("%q gave %s", id, got)
		}
	}
}
