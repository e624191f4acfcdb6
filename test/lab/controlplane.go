package lab

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var quiet = logr.FromSlogHandler(slog.DiscardHandler)

const startupLimit = 5 * time.Minute

func (l *Lab) launch(ctx context.Context) error {
	for range 3 {
		port, err := reservePort()
		if err != nil {
			return err
		}
		l.ports = append(l.ports, port)
	}
	etcdClients, etcdPeers, api := "http://"+l.ports[0].address(), "http://"+l.ports[1].address(), l.ports[2]
	l.etcd, l.server = etcdClients, "https://"+net.JoinHostPort(l.host(), strconv.Itoa(api.number))
	if err := l.writeCredentials(); err != nil {
		return err
	}

	if err := l.run("etcd", "--data-dir="+l.path("etcd"), "--unsafe-no-fsync", "--quota-backend-bytes=8589934592",
		"--listen-client-urls="+etcdClients, "--advertise-client-urls="+etcdClients,
		"--listen-peer-urls="+etcdPeers, "--initial-advertise-peer-urls="+etcdPeers, "--initial-cluster=default="+etcdPeers,
	); err != nil {
		return err
	}
	if err := l.await(ctx, "etcd", l.ports[0].answers); err != nil {
		return err
	}

	l.apiServerArgs = l.apiServerFlags(api.number)
	if err := l.launchAPIServer(ctx); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := clientscheme.AddToScheme(scheme); err != nil {
		return err
	}
	var err error
	if l.Objects, err = client.NewWithWatch(l.Config, client.Options{Scheme: scheme, Log: quiet}); err != nil {
		return err
	}
	if l.options.APIOnly {
		return nil
	}
	return l.launchControllers(ctx)
}

func (l *Lab) host() string { return cmp.Or(l.options.RealNodesAddress, "127.0.0.1") }

func (l *Lab) apiServerFlags(port int) []string {
	// Without this plugin a new node is schedulable at once.
	disabledAdmission := "TaintNodesByCondition"
	if l.options.APIOnly {
		disabledAdmission += ",ServiceAccount"
	}
	flags := []string{
		"--etcd-servers=" + l.etcd,
		"--bind-address=" + l.host(), "--advertise-address=" + l.host(), "--secure-port=" + strconv.Itoa(port),
		"--service-cluster-ip-range=172.20.0.0/16",
		"--tls-cert-file=" + l.path(servingCertFile), "--tls-private-key-file=" + l.path(servingKeyFile),
		"--client-ca-file=" + l.path(authorityFile), "--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + l.path(servingKeyFile), "--service-account-signing-key-file=" + l.path(servingKeyFile),
		"--allow-privileged", "--enable-admission-plugins=NodeRestriction",
		"--enable-priority-and-fairness=false", // It would only cost CPU.
	}
	if l.options.RealNodesAddress != "" {
		// The control plane has no kube-proxy, so it calls a webhook's pods directly.
		return append(flags, "--kubelet-preferred-address-types=InternalIP", "--enable-aggregator-routing")
	}
	// No node has such an address, so logs and exec never dial an invented one.
	flags = append(flags, "--kubelet-preferred-address-types=ExternalDNS", "--disable-admission-plugins="+disabledAdmission)
	flags = append(flags, "--endpoint-reconciler-type=none")
	if l.options.NativeEviction {
		flags = append(flags, "--feature-gates=EvictionRequestAPI=true", "--runtime-config=lifecycle.k8s.io/v1alpha1=true")
	}
	return flags
}

func (l *Lab) launchAPIServer(ctx context.Context) (err error) {
	if l.apiServer, err = l.startProgram("kube-apiserver", l.apiServerArgs); err != nil {
		return err
	}
	return l.await(ctx, "the API server", func() error {
		if err := l.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := l.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (l *Lab) launchControllers(ctx context.Context) error {
	common := []string{"--kubeconfig=" + l.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"}
	grace := cmp.Or(l.options.NodeGracePeriod, 24*time.Hour).String()
	if err := l.run("kube-controller-manager", append([]string{
		"--root-ca-file=" + l.path(authorityFile), "--service-account-private-key-file=" + l.path(servingKeyFile),
		"--node-monitor-grace-period=" + grace, "--node-startup-grace-period=" + grace,
		"--flex-volume-plugin-dir=" + l.path("volume-plugins"),
	}, common...)...); err != nil {
		return err
	}
	if err := l.run("kube-scheduler", common...); err != nil {
		return err
	}
	if l.options.RealNodesAddress != "" {
		return l.await(ctx, "the controller manager", func() error { return l.admitsPods(ctx, metav1.NamespaceDefault) })
	}
	// Their informers would log each outage that a test causes.
	kubeletCtx, stop := context.WithCancel(logr.NewContext(context.Background(), quiet))
	l.stopKubelets = stop
	if err := startKubelets(kubeletCtx, l.Config); err != nil {
		return err
	}
	return l.await(ctx, "the controller manager", func() error {
		if err := l.admitsPods(ctx, metav1.NamespaceDefault); err != nil {
			return err
		}
		return l.admitsPods(ctx, metav1.NamespaceSystem)
	})
}

// admitsPods returns nil once a namespace has the service account that its pods need.
func (l *Lab) admitsPods(ctx context.Context, namespace string) error {
	_, err := l.Client.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
	return err
}

func (l *Lab) run(name string, args ...string) error {
	process, err := l.startProgram(name, args)
	if err == nil {
		l.others = append(l.others, process)
	}
	return err
}

// await waits for ready, and gives up at once if a server has died.
func (l *Lab) await(ctx context.Context, what string, ready func() error) error {
	var death error
	err := poll(ctx, startupLimit, func() error {
		for _, process := range l.processes() {
			if death = process.died(); death != nil {
				return nil
			}
		}
		return ready()
	})
	if err := cmp.Or(death, err); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
