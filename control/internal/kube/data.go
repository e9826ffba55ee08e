package kube

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

// pollDelay is the pace at which an object is read when it cannot be watched.
const pollDelay = 2 * time.Second

// FollowData reports the content of one Secret or ConfigMap, or the error of reading
// it, whenever that may have changed. It needs rights to that name only: get, and
// watch to spare the polling.
func (c *Client) FollowData(ctx context.Context, resource, name string, report func(map[string][]byte, error)) {
	for {
		c.followData(ctx, resource, name, report)
		if !Sleep(ctx, pollDelay) {
			return
		}
	}
}

func (c *Client) followData(ctx context.Context, resource, name string, report func(map[string][]byte, error)) {
	ctx, cancel := context.WithTimeout(ctx, watchLife+callTimeout)
	defer cancel()
	// The watch is opened first and only says when to read again. So nothing falls
	// between the two, and no resourceVersion can be too old.
	w, watchErr := c.core(resource).Watch(ctx, metav1.ListOptions{
		ResourceVersion: "0", // any state will do; the newest can take the server seconds to confirm
		FieldSelector:   fields.OneTermEqualSelector("metadata.name", name).String(), TimeoutSeconds: new(int64(watchLife.Seconds())),
	})
	if watchErr == nil {
		defer w.Stop()
	}
	for {
		object, err := c.get(ctx, resource, name)
		report(valuesOf(object), err)
		if watchErr != nil || err != nil && !apierrors.IsNotFound(err) {
			return
		}
		if event, open := <-w.ResultChan(); !open || event.Type == watch.Error {
			return
		}
	}
}

func (c *Client) get(ctx context.Context, resource, name string) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.core(resource).Get(ctx, name, metav1.GetOptions{})
}

func valuesOf(object *unstructured.Unstructured) map[string][]byte {
	if object == nil {
		return nil
	}
	values, encoded := map[string][]byte{}, "data"
	if object.GetKind() == "ConfigMap" {
		encoded = "binaryData"
		texts, _, _ := unstructured.NestedStringMap(object.Object, "data")
		for key, text := range texts {
			values[key] = []byte(text)
		}
	}
	texts, _, _ := unstructured.NestedStringMap(object.Object, encoded)
	for key, text := range texts {
		values[key], _ = base64.StdEncoding.DecodeString(text) // the server encoded it
	}
	return values
}

// Addition is a new value for a Secret.
type Addition struct {
	Key         string
	Value       []byte
	Annotations map[string]string
}

// AddToSecret updates an existing Secret, unless by now it needs nothing, and says
// whether it did. The update carries the version that was read, so a value that
// somebody else has just put there is never replaced.
func (c *Client) AddToSecret(ctx context.Context, name string, add Addition, needed func(map[string][]byte) bool) (bool, error) {
	secret, err := c.get(ctx, "secrets", name)
	if err != nil || !needed(valuesOf(secret)) {
		return false, err
	}
	if secret.Object["data"] == nil {
		secret.Object["data"] = map[string]any{}
	}
	if err := unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString(add.Value), "data", add.Key); err != nil {
		return false, fmt.Errorf("cannot add %s to Secret %s", add.Key, name)
	}
	annotations := map[string]string{}
	maps.Copy(annotations, secret.GetAnnotations())
	maps.Copy(annotations, add.Annotations)
	secret.SetAnnotations(annotations)

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = c.core("secrets").Update(ctx, secret, metav1.UpdateOptions{FieldManager: component})
	return err == nil, err
}
