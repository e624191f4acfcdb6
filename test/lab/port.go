package lab

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one before a server binds it, or while that server restarts.
const firstPort, portCount = 21000, 2000

// port is a loopback port, reserved against other labs by a file lock.
type port struct {
	number int
	lock   *os.File
}

// FreeAddress reserves a loopback host:port until the test ends, for a child
// process to listen on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, err := reservePort()
	must(t, err)
	t.Cleanup(port.release)
	return port.address()
}

func reservePort() (*port, error) {
	for _, offset := range rand.Perm(portCount) {
		number := firstPort + offset
		lock, err := lockFile("port-"+strconv.Itoa(number), syscall.LOCK_NB)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			continue
		}
		if err != nil {
			return nil, err
		}
		port := &port{number: number, lock: lock}
		if port.unused() {
			return port, nil
		}
		port.release()
	}
	return nil, errors.New("no free loopback port")
}

func (p *port) address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.number)) }

func (p *port) release() { _ = p.lock.Close() }

func (p *port) unused() bool {
	listener, err := net.Listen("tcp", p.address())
	return err == nil && listener.Close() == nil
}

func (p *port) answers() error {
	conn, err := net.Dial("tcp", p.address())
	if err != nil {
		return err
	}
	return conn.Close()
}
