package nodelab

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/test/lab"
)

// victimVariable makes a copy of this test binary run a lab, for the first copy to watch from outside.
const victimVariable = "PODBERTH_NODE_LAB_VICTIM"

func TestMain(m *testing.M) {
	if os.Getenv(victimVariable) != "" {
		Main(m)
		return
	}
	m.Run()
}

func TestNothingSurvivesAKill(t *testing.T) {
	if reason := whyUnavailable(); reason != "" {
		t.Skip(reason)
	}
	if os.Getenv(victimVariable) != "" {
		runPodUntilKilled(t)
		return
	}
	_, err := downloadPrograms()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	run := func(pattern string) lab.Command {
		return lab.Command{Path: self, Args: []string{"-test.run=" + pattern}, Env: append(os.Environ(), victimVariable+"=1")}
	}

	before := machineState(t)
	victim := run("^" + t.Name() + "$").Start(t)
	lab.Until(t, "the lab", func() bool { return victim.Exited() || strings.HasSuffix(victim.Stdout(), "\nrunning\n") })
	if victim.Exited() {
		t.Fatal(victim.Wait(t))
	}
	cgroups := strings.Split(strings.TrimSuffix(victim.Stdout(), "\nrunning\n"), "\n")
	processes := descendants(t, victim.PID())
	for _, name := range []string{"etcd", "kube-apiserver", "kubelet", "kube-proxy", "containerd-shim", "workload"} {
		if !slices.Contains(slices.Collect(maps.Values(processes)), name) {
			t.Fatalf("%s is not among the lab's processes: %v", name, processes)
		}
	}
	if diff := cmp.Diff(before, machineState(t)); diff != "" {
		t.Errorf("a running lab changed the machine:\n%s", diff)
	}

	// An empty cgroup could be removed, so it shows whether another run leaves a living lab alone.
	idle := filepath.Join(cgroups[0], "idle")
	must(t, makeCgroups([]string{idle}))
	run("^$").Expect(t, 0)
	if !exists(idle) {
		t.Error("another run removed a cgroup of a lab that is still running")
	}

	victim.Kill()
	lab.Eventually(t, "the lab's processes to end", func() error {
		for pid, name := range processes {
			if now, _ := processStatus(pid); now == name {
				return fmt.Errorf("%s (%d) still exists", name, pid)
			}
		}
		return nil
	})
	if diff := cmp.Diff(before, machineState(t)); diff != "" {
		t.Errorf("a killed lab changed the machine:\n%s", diff)
	}
	run("^$").Expect(t, 0)
	if left := slices.DeleteFunc(cgroups, func(dir string) bool { return !exists(dir) }); len(left) > 0 {
		t.Errorf("the next run left these cgroups: %v", left)
	}
}

func runPodUntilKilled(t *testing.T) {
	cluster := Shared(t)
	cluster.Create(t, lab.Pod("default", "web", ServeAbrupt))
	cluster.ReadyPods(t, "default", "web", 1)
	fmt.Printf("%s\nrunning\n", os.Getenv(cgroupsVariable))
	time.Sleep(2 * lab.Patience)
}

// machineState reads the mounts, the links, the lab's files, and the settings that a kubelet or kube-proxy would write.
func machineState(t *testing.T) map[string]string {
	state := map[string]string{}
	for _, path := range []string{
		"self/mounts", "net/route", "sys/kernel/hostname", "sys/kernel/panic", "sys/kernel/panic_on_oops", "sys/kernel/keys/root_maxkeys",
		"sys/kernel/keys/root_maxbytes", "sys/vm/overcommit_memory", "sys/vm/panic_on_oom", "sys/net/ipv4/ip_forward",
		"sys/net/ipv4/conf/all/route_localnet", "sys/net/netfilter/nf_conntrack_max", "sys/net/netfilter/nf_conntrack_buckets",
	} {
		content, err := os.ReadFile("/proc/" + path)
		must(t, ignoreNotExist(err))
		state[path] = string(content)
	}
	links, err := net.Interfaces()
	must(t, err)
	scratch, err := cacheDir("scratch")
	must(t, err)
	files, err := os.ReadDir(scratch)
	must(t, err)
	state["links"], state["files"] = fmt.Sprint(links), fmt.Sprint(files)
	return state
}

// descendants returns the name of each process beneath root, by its ID.
func descendants(t *testing.T, root int) map[int]string {
	entries, err := os.ReadDir("/proc")
	must(t, err)
	found := map[int]string{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		name, ancestor := processStatus(pid)
		for ancestor != root && ancestor != 0 {
			_, ancestor = processStatus(ancestor)
		}
		if ancestor == root {
			found[pid] = name
		}
	}
	return found
}

// processStatus returns zero values for a process that is gone.
func processStatus(pid int) (name string, parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t"); key {
		case "Name":
			name = value
		case "PPid":
			parent, _ = strconv.Atoi(value)
		}
	}
	return name, parent
}
