package nodelab

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/podberth/podberth/test/lab"
)

const (
	logindName    = "org.freedesktop.login1"
	logindPath    = "/org/freedesktop/login1"
	logindManager = logindName + ".Manager"

	gracefulShutdownConfig = "shutdownGracePeriod: 60s\nshutdownGracePeriodCriticalPods: 10s\n"
	// inhibitDelay is above the grace period, so that the kubelet does not try to raise it.
	inhibitDelay = 2 * time.Minute
)

// startLogind plays systemd-logind on the node's own bus, as far as the kubelet's graceful shutdown needs it.
func (n *Node) startLogind(t testing.TB) {
	t.Helper()
	n.Run(t, "systemctl start dbus")
	lab.Eventually(t, "the bus of "+n.Name, func() (err error) {
		n.bus, err = dbus.Connect("unix:path=" + n.path("/run/dbus/system_bus_socket"))
		return err
	})
	// Any file serves as the inhibitor lock, because nothing waits for the kubelet to close it.
	inhibitLock, err := os.Open(os.DevNull)
	must(t, err)
	inhibit := func(_, _, _, _ string) (dbus.UnixFD, *dbus.Error) { return dbus.UnixFD(inhibitLock.Fd()), nil }
	get := func(_, property string) (dbus.Variant, *dbus.Error) {
		if property != "InhibitDelayMaxUSec" {
			return dbus.Variant{}, dbus.MakeFailedError(errors.New("unknown property " + property))
		}
		return dbus.MakeVariant(uint64(inhibitDelay.Microseconds())), nil
	}
	must(t, n.bus.ExportMethodTable(map[string]any{"Inhibit": inhibit}, logindPath, logindManager))
	must(t, n.bus.ExportMethodTable(map[string]any{"Get": get}, logindPath, "org.freedesktop.DBus.Properties"))
	_, err = n.bus.RequestName(logindName, dbus.NameFlagDoNotQueue)
	must(t, err)
}

// AnnounceShutdown tells the kubelet of a node with GracefulShutdown that the machine is going down. It stays up until Halt.
func (n *Node) AnnounceShutdown(t testing.TB) {
	t.Helper()
	must(t, n.bus.Emit(logindPath, logindManager+".PrepareForShutdown", true))
}

// CancelShutdown takes AnnounceShutdown back.
func (n *Node) CancelShutdown(t testing.TB) {
	t.Helper()
	must(t, n.bus.Emit(logindPath, logindManager+".PrepareForShutdown", false))
}
