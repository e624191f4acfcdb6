package maintenance

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// UndoFirstAid ends the first aid of a node, and leaves its other maintenances. A node that is gone is no error.
func (c *Cluster) UndoFirstAid(ctx context.Context, name, uid string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(uid)}}
	release, err := c.Release(ctx, []*corev1.Node{node}, ReleaseOptions{Maintenance: firstAidHold})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err == nil && release.Nodes[0].Waiting != "":
		return errors.New(release.Nodes[0].Waiting)
	}
	return err
}
