package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/test/lab"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// fleetOf returns a run of podberth whose kubeconfig has a context for each identity.
func fleetOf(t testing.TB, identities map[string]lab.Identity) func(args ...string) lab.Command {
	t.Helper()
	merged, path := clientcmdapi.NewConfig(), filepath.Join(t.TempDir(), "kubeconfig")
	for name, who := range identities {
		own, err := clientcmd.LoadFromFile(who.Kubeconfig)
		if err != nil {
			t.Fatal(err)
		}
		context := own.Contexts[own.CurrentContext]
		merged.Clusters[name], merged.AuthInfos[name] = own.Clusters[context.Cluster], own.AuthInfos[context.AuthInfo]
		merged.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	if err := clientcmd.WriteToFile(*merged, path); err != nil {
		t.Fatal(err)
	}
	return func(args ...string) lab.Command { return lab.Command{Args: args, Kubeconfig: path} }
}

func TestAFleet(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	silent, refusing, watched := in.Proxy(t, in.Identity), in.Proxy(t, in.Identity), in.Proxy(t, in.Identity)
	silent.Inject(lab.Everything, 1000, lab.Stall)
	refusing.Inject(lab.Everything, 1000, lab.Refuse(http.StatusUnauthorized))
	podberth := fleetOf(t, map[string]lab.Identity{
		"arn:cluster/prod-a": in.Identity, "arn:cluster/prod-b": watched.Identity, "expired": refusing.Identity,
		"silent": silent.Identity,
	})
	run := func(exitCode int, line string, says ...string) string {
		t.Helper()
		printed := podberth(strings.Fields(line)...).WithEnv(in.ec2.Env()...).Expect(t, exitCode)
		for _, part := range says {
			if !strings.Contains(printed.Stdout+printed.Stderr, part) {
				t.Errorf("%s does not say %q:\n%s", line, part, printed)
			}
		}
		return printed.Stdout
	}
	var whole struct {
		Clusters []struct {
			Context, Error string
			capacity.Report
		}
		Subnets       []struct{ Contexts []string }
		FreeAddresses int
	}
	if err := json.Unmarshal([]byte(run(3, "capacity --contexts *prod-?,expired -o json")), &whole); err != nil {
		t.Fatal(err)
	}
	if unread, read := whole.Clusters[0], whole.Clusters[1]; unread.Context != "expired" || unread.Error == "" ||
		len(unread.Gaps) != 1 ||
		read.Total.NodeCount != len(incidentNodes) {
		t.Errorf("want the unread cluster first and then the usual report, got %+v", whole.Clusters)
	}
	free := incidentVPC().Subnets[0].Available + incidentVPC().Subnets[1].Available
	if calls := in.ec2.Calls("DescribeSubnets"); calls != 1 || whole.FreeAddresses != free ||
		len(whole.Subnets[0].Contexts) != 2 {
		t.Errorf("want the subnets read and counted once, got %d calls, %d addresses and %+v", calls,
			whole.FreeAddresses, whole.Subnets)
	}
	run(1, "diagnose --contexts *prod*,expired", "2 of 3 clusters were read", "subnet-fragmented", "not read",
		"SHARED SUBNET")
	run(1, "diagnose --contexts *prod* -o html", `<section id="fleet">`, "<td>arn:cluster/prod-b</td>")
	run(1, "capacity --contexts *prod* --add-nodes 2 --zone eu-west-1a -o markdown", "The answer is no for 2 clusters")
	run(0, "capacity --contexts *prod* -o csv", "arn:cluster/prod-a arn:cluster/prod-b,subnet,"+roomySubnet)
	run(0, "status --contexts *prod*", "2 of 2 clusters were read")
	run(3, "status --all-contexts --cluster-timeout 2s", "The cluster did not answer within 2s")
	run(2, "status --contexts stage-*", "no context matches")
	run(2, "diagnose --all-contexts --token secret", "--token works with only one cluster")
	if writes := watched.Requests(lab.Writes); len(writes) > 0 {
		t.Errorf("wrote %+v", writes)
	}
}

// BenchmarkFleet wants 30 contexts, each 200 ms away, read in 3 times the time of one and within 400 MB.
func BenchmarkFleet(b *testing.B) {
	l, identities := loadCluster(b, 20, 600), map[string]lab.Identity{}
	for i := range 30 {
		proxy := l.Proxy(b, l.Identity)
		proxy.Inject(lab.Everything, math.MaxInt, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
			time.Sleep(200 * time.Millisecond)
			upstream.ServeHTTP(w, r)
		})
		identities[fmt.Sprint("cluster-", i)] = proxy.Identity
	}
	podberth := fleetOf(b, identities)
	for command, exitCode := range map[string]int{"capacity": 0, "diagnose": 1} {
		b.Run(command, func(b *testing.B) {
			all := podberth(command, "--all-contexts")
			times := medians(
				func() { podberth(command, "--context=cluster-0").Expect(b, exitCode) },
				func() {
					if printed := all.Expect(b, exitCode).Stdout; !strings.Contains(printed,
						"30 of 30 clusters were read") {
						b.Fatal(printed)
					}
				},
			)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[0], "s-one")
			b.ReportMetric(times[1], "s-thirty")
			b.ReportMetric(times[1]/times[0], "times-one")
			b.ReportMetric(float64(all.Start(b).PeakMemory())/1e6, "MB")
		})
	}
}
