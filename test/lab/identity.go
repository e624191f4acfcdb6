package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/ptr"
)

const (
	authorityFile   = "ca.crt"
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
)

// Identity is one way into a cluster. Its kubeconfig's context is named "lab".
type Identity struct {
	// Name is the user's name as RBAC sees it.
	Name       string
	Config     *rest.Config
	Client     kubernetes.Interface
	Kubeconfig string

	namespace string
}

// User returns a user with only the rights of its groups, whose context points at namespace.
func (l *Lab) User(t testing.TB, name, namespace string, groups ...string) Identity {
	t.Helper()
	identity, err := l.certified(name, namespace, groups...)
	must(t, err)
	return identity
}

// Kubelet returns the identity of a node's kubelet, which the Node authorizer and NodeRestriction confine.
func (l *Lab) Kubelet(t testing.TB, node string) Identity {
	t.Helper()
	identity, err := l.certified("system:node:"+node, "", "system:nodes")
	must(t, err)
	return identity
}

// ServiceAccount returns the identity of an existing service account.
func (l *Lab) ServiceAccount(t testing.TB, namespace, name string) Identity {
	t.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To[int64](24 * 3600)}}
	token, err := l.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), name, request, metav1.CreateOptions{})
	must(t, err)
	identity, err := newIdentity("system:serviceaccount:"+namespace+":"+name, namespace, l.cluster(), &clientcmdapi.AuthInfo{Token: token.Status.Token})
	must(t, err)
	return identity
}

// Allow is a rule for Grant. Resources may name a subresource, as in "pods/log".
func Allow(verbs []string, group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: resources}
}

// Read is the verbs of a reader.
var Read = []string{"get", "list", "watch"}

// Grant gives rights in one namespace, or everywhere if namespace is empty, and
// returns once they are in force.
func (l *Lab) Grant(t testing.TB, who Identity, namespace string, rules ...rbacv1.PolicyRule) {
	t.Helper()
	// Nothing else allows this verb, so its arrival shows that of the whole role.
	marker := UniqueName("granted")
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: marker}}
	role.Rules = append([]rbacv1.PolicyRule{Allow([]string{marker}, "", "pods")}, rules...)
	meta := metav1.ObjectMeta{Name: marker, Namespace: namespace}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: marker}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: who.Name}}
	if namespace == "" {
		l.Create(t, role, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	} else {
		l.Create(t, role, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               who.Name,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: marker, Resource: "pods"},
	}}
	Eventually(t, "the rights of "+who.Name, func() error {
		answer, err := l.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			return errors.New("not in force yet")
		}
		return err
	})
}

func (l *Lab) cluster() *clientcmdapi.Cluster {
	return &clientcmdapi.Cluster{Server: l.server, CertificateAuthorityData: encodeCertificate(l.authority.certificate.Raw)}
}

func (l *Lab) certified(name, namespace string, groups ...string) (Identity, error) {
	certificate, key, err := l.authority.issue(pkix.Name{CommonName: name, Organization: groups}, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return Identity{}, err
	}
	return newIdentity(name, namespace, l.cluster(), &clientcmdapi.AuthInfo{ClientCertificateData: certificate, ClientKeyData: key})
}

func newIdentity(name, namespace string, cluster *clientcmdapi.Cluster, auth *clientcmdapi.AuthInfo) (Identity, error) {
	dir, err := scratchDir("user")
	if err != nil {
		return Identity{}, err
	}
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": auth},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab", Namespace: namespace}},
		CurrentContext: "lab",
	}
	identity := Identity{Name: name, Kubeconfig: dir + "/kubeconfig", namespace: namespace}
	if err := clientcmd.WriteToFile(kubeconfig, identity.Kubeconfig); err != nil {
		return Identity{}, err
	}
	if identity.Config, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig(); err != nil {
		return Identity{}, err
	}
	identity.Config.QPS = -1
	identity.Config.WarningHandler = rest.NoWarnings{}
	identity.Client, err = kubernetes.NewForConfig(identity.Config)
	return identity, err
}

func (l *Lab) writeCredentials() (err error) {
	if l.authority, err = newAuthority(); err != nil {
		return fmt.Errorf("make the lab's certificate authority: %w", err)
	}
	certificate, key, err := l.authority.issue(pkix.Name{CommonName: "lab"}, x509.ExtKeyUsageServerAuth,
		net.ParseIP(l.host()), net.IPv4(172, 20, 0, 1)) // Pods call the Service kubernetes.
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		authorityFile: encodeCertificate(l.authority.certificate.Raw), servingCertFile: certificate, servingKeyFile: key,
	} {
		if err := os.WriteFile(l.path(name), content, 0o600); err != nil {
			return err
		}
	}
	l.Identity, err = l.certified("admin", "", "system:masters")
	return err
}

type authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "podberth-lab"}, key)
	return &authority{certificate: certificate, key: key}, err
}

func (a *authority) issue(subject pkix.Name, usage x509.ExtKeyUsage, addresses ...net.IP) (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     subject,
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    a.certificate.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{usage},
		IPAddresses: append(addresses, net.IPv4(127, 0, 0, 1)),
	}, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return encodeCertificate(der), keyPEM, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}
