package lab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
)

// reaper is a shell that leads the process group of everything the lab starts.
// Its stdin closes when the test binary ends, however that happens; it then
// removes the scratch directory and kills the group.
type reaper struct {
	group int
	dir   string
	// lifeline must stay reachable: collecting it would close the pipe.
	lifeline io.WriteCloser
}

var startReaper = sync.OnceValues(func() (*reaper, error) {
	dir, err := os.MkdirTemp("", "podberth-lab-")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("sh", "-c", `read -r _; rm -rf "$1"; kill -9 0`, "reaper", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the reaper: %w", err)
	}
	return &reaper{group: cmd.Process.Pid, dir: dir, lifeline: lifeline}, nil
})

// scratchDir makes a directory that lasts until the test binary ends.
func scratchDir(prefix string) (string, error) {
	reaper, err := startReaper()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(reaper.dir, prefix)
}

// process is a child that cannot outlive the test binary.
type process struct {
	cmd     *exec.Cmd
	done    chan struct{}
	killed  atomic.Bool
	logPath string
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	reaper, err := startReaper()
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: reaper.group}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	process := &process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(process.done)
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
	}()
	return process, nil
}

func (l *Lab) startProgram(name string, args []string) (*process, error) {
	log, err := os.OpenFile(l.path(name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(l.programs.paths[name], args...)
	cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, l.dir
	// Several labs run at once, and have memory to spare sooner than CPU.
	cmd.Env = []string{"HOME=" + l.dir, "PATH=" + os.Getenv("PATH"), "GOGC=300"}
	process, err := startProcess(cmd)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	process.logPath = log.Name()
	return process, nil
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// died returns an error, with the end of the log, if a server ended unasked.
func (p *process) died() error {
	if !p.exited() || p.killed.Load() {
		return nil
	}
	log, _ := os.ReadFile(p.logPath)
	return fmt.Errorf("%s ended (%s):\n%s", p.cmd.Path, p.cmd.ProcessState, lastLines(string(log), 15))
}

func (p *process) kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill() // fails only if it has already ended
	<-p.done
}
