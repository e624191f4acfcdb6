package kube

import (
	"context"
	"fmt"
	"path"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Right is one verb on one resource.
type Right = authorizationv1.ResourceAttributes

// User is who a client is to the server's authorizers.
type User struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups"`
}

// WhoAmI asks the server who the client is, as kubectl auth whoami does.
func WhoAmI(ctx context.Context, client kubernetes.Interface) (*User, error) {
	review := &authenticationv1.SelfSubjectReview{}
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("ask who this user is: %w", err)
	}
	return &User{Name: review.Status.UserInfo.Username, Groups: review.Status.UserInfo.Groups}, nil
}

// IsAllowed asks the server whether the client's user has a right, as kubectl auth can-i does.
func IsAllowed(ctx context.Context, client kubernetes.Interface, right Right) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &right
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return false, reviewError("you", right, err)
	}
	return review.Status.Allowed, nil
}

// IsUserAllowed asks the same about another user, or with nil about the client's own.
// The right must name a namespace, in which the built-in role admin may ask.
func IsUserAllowed(ctx context.Context, client kubernetes.Interface, user *User, right Right) (bool, error) {
	if user == nil {
		return IsAllowed(ctx, client, right)
	}
	review, err := client.AuthorizationV1().LocalSubjectAccessReviews(right.Namespace).Create(ctx,
		&authorizationv1.LocalSubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				ResourceAttributes: &right, User: user.Name, Groups: user.Groups,
			},
		}, metav1.CreateOptions{})
	if err != nil {
		return false, reviewError(user.Name, right, err)
	}
	return review.Status.Allowed, nil
}

func reviewError(who string, right Right, err error) error {
	return fmt.Errorf("ask whether %s may %s %s: %w", who, right.Verb, path.Join(right.Resource, right.Subresource),
		err)
}
