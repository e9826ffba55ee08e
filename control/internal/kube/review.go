package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Access is one thing that a Role can allow. An empty Name means every object.
type Access struct{ Verb, Group, Resource, Subresource, Name string }

// Allowed asks whether the caller may do something in the namespace. The server stores no review.
func (c *Client) Allowed(ctx context.Context, a Access) (bool, error) {
	answer, err := c.review(ctx, "authorization.k8s.io", "selfsubjectaccessreviews", map[string]any{
		"kind": "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]any{
			"namespace": c.namespace, "verb": a.Verb, "group": a.Group, "resource": a.Resource, "subresource": a.Subresource, "name": a.Name,
		}},
	})
	if err != nil {
		return false, err
	}
	allowed, _, err := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, err
}

// User returns the name under which the server knows the caller, or "" if it does not say.
func (c *Client) User(ctx context.Context) string {
	answer, err := c.review(ctx, "authentication.k8s.io", "selfsubjectreviews", map[string]any{"kind": "SelfSubjectReview"})
	if err != nil {
		return ""
	}
	name, _, _ := unstructured.NestedString(answer.Object, "status", "userInfo", "username")
	return name
}

func (c *Client) review(ctx context.Context, group, resource string, body map[string]any) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body["apiVersion"] = group + "/v1"
	reviews := c.dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource})
	return reviews.Create(ctx, &unstructured.Unstructured{Object: body}, metav1.CreateOptions{})
}
