package kube

import (
	"context"
	"fmt"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Right is one verb on one resource.
type Right = authorizationv1.ResourceAttributes

// IsAllowed asks the server whether the client's user has a right, as kubectl auth can-i does.
func IsAllowed(ctx context.Context, client kubernetes.Interface, right Right) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &right
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		resource := path.Join(right.Resource, right.Subresource)
		return false, fmt.Errorf("ask whether you may %s %s: %w", right.Verb, resource, err)
	}
	return review.Status.Allowed, nil
}
