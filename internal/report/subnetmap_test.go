package report_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/test/eksfixture"
)

func drawMap(t *testing.T, c *eksfixture.Cluster, terminal report.Terminal) string {
	t.Helper()
	c.Seal()
	subnet := c.Cloud.Subnets[0]
	counted := blocks.NewMap(c.Snapshot, aws.Provider, subnet, c.InterfacesIn(subnet.ID))
	picture := blocks.Draw(c.Snapshot, counted, netip.Prefix{})
	var out strings.Builder
	if err := report.Map(&out, terminal, c.Snapshot, &report.SubnetMap{Subnets: []*blocks.Picture{picture}}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestMapFitsFromSlash28ToSlash16(t *testing.T) {
	for bits := 16; bits <= 28; bits++ {
		c, _ := eksfixture.Scattered(1, bits, 40)
		plain := drawMap(t, c, report.Terminal{Width: 80})
		for line := range strings.Lines(plain) {
			if ansi.StringWidth(line) > 80 {
				t.Errorf("/%d: wider than 80 columns: %s", bits, line)
			}
		}
		if lines := strings.Count(plain, "\n"); lines > 300 {
			t.Errorf("/%d takes %d lines", bits, lines)
		}
		if coloured := drawMap(t, c, report.Terminal{Width: 80, Color: true}); coloured == plain || ansi.Strip(coloured) != plain {
			t.Errorf("/%d: colour must add emphasis and change nothing else", bits)
		}
	}
}

func TestMapCells(t *testing.T) {
	for cidr, wants := range map[string][]string{
		"10.0.0.0/24": {
			"10.0.0.16       n#o.............    3 spoiled    a\n", "10.0.0.32       oooooooooooooooo   16 delegated  a\n",
			"10.0.0.48       x...............    1 pinned     load balancer\n", "10.0.0.64       ................    0 free+\n",
		},
		"10.0.0.0/16": {"10.0.0.0        R4  S3  D16 P1  +   .   .", "10.0.1.0        4064 free blocks, up to 10.0.254.240/28\n"},
	} {
		c := eksfixture.New(eksfixture.Prefixes())
		subnet := c.AddSubnet("subnet-a", cidr, "a")
		subnet.AddNode("a", "m5.large", 110, 16, 17, 18).Delegate(2).Run(1)
		subnet.Balancer(48)
		subnet.Reserve(4, false)
		got := drawMap(t, c, report.Terminal{Width: 80})
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("no %q in:\n%s", want, got)
			}
		}
	}
}

func TestMapFoldsRunsOfFreeBlocks(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/24", "a")
	subnet.Balancer(32)
	subnet.Reserve(6, false)
	subnet.Reserve(7, false)
	want := `10.0.0.16       ................    0 free
10.0.0.32       x...............    1 pinned     load balancer
10.0.0.48       3 free blocks, up to 10.0.0.80/28
10.0.0.96       2 free+ blocks, up to 10.0.0.112/28
10.0.0.128      7 free blocks, up to 10.0.0.224/28
10.0.0.240      ...............r    1 reserved
`
	if got := drawMap(t, c, report.Terminal{Width: 80}); !strings.Contains(got, want) {
		t.Errorf("want:\n%s\nin:\n%s", want, got)
	}
}

func TestMapLegendExplainsOnlyWhatIsDrawn(t *testing.T) {
	c := eksfixture.New(eksfixture.Prefixes())
	subnet := c.AddSubnet("subnet-a", "10.0.0.0/24", "a")
	before := drawMap(t, c, report.Terminal{Width: 80})
	subnet.Balancer(32)
	subnet.Reserve(6, false)
	after := drawMap(t, c, report.Terminal{Width: 80})
	for _, line := range []string{"\npinned ", "\n+ marks"} {
		if strings.Contains(before, line) || !strings.Contains(after, line) {
			t.Errorf("want %q only in the second map:\n%s\n%s", line, before, after)
		}
	}
}
