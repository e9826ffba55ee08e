package kube

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// LeaseName names the Lease whose holder serves the namespace's cluster resources.
const LeaseName = "gitops-reverser"

const (
	leaseDuration = 30 * time.Second
	renewEvery    = 10 * time.Second
	standbyEvery  = 2 * time.Second
	// distantPast is an age of the last renewal that no skew between clocks explains.
	distantPast = 10 * time.Minute
)

// Lease is one appliance's claim to the Lease. It is used by one goroutine at a time.
type Lease struct {
	resource dynamic.ResourceInterface
	identity string
	// Expiry is judged on this clock alone: by how long the Lease has stayed at one version.
	version   string
	unchanged time.Time
}

// Lease returns a claim. An appliance that comes back with the same identity gets its Lease at once.
func (c *Client) Lease(identity string) *Lease {
	leases := schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	return &Lease{resource: c.dynamic.Resource(leases).Namespace(c.namespace), identity: identity}
}

// Keep takes the Lease when it is free and renews it, until ctx ends. After each
// attempt it reports who holds it, or why that is unknown.
func (l *Lease) Keep(ctx context.Context, report func(holder string, err error)) {
	for {
		holder, err := l.claim(ctx)
		if ctx.Err() != nil {
			return
		}
		report(holder, err)
		delay := standbyEvery
		if holder == l.identity {
			delay = renewEvery
		}
		if !Sleep(ctx, delay) {
			return
		}
	}
}

func (l *Lease) claim(ctx context.Context) (holder string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	now := time.Now()
	lease, err := l.resource.Get(ctx, LeaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease = &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": map[string]any{"name": LeaseName},
		}}
	} else if err != nil {
		return "", err
	}
	if version := lease.GetResourceVersion(); version != l.version {
		l.version, l.unchanged = version, now
	}
	holder = specText(lease, "holderIdentity")
	if holder != "" && holder != l.identity && !l.expired(lease, now) {
		return holder, nil
	}

	stamp := now.UTC().Format(metav1.RFC3339Micro)
	spec := map[string]any{"holderIdentity": l.identity, "leaseDurationSeconds": int64(leaseDuration.Seconds()), "acquireTime": stamp, "renewTime": stamp}
	if acquired := specText(lease, "acquireTime"); holder == l.identity && acquired != "" {
		spec["acquireTime"] = acquired
	}
	lease.Object["spec"] = spec
	if lease.GetResourceVersion() == "" {
		_, err = l.resource.Create(ctx, lease, metav1.CreateOptions{FieldManager: component})
	} else {
		_, err = l.resource.Update(ctx, lease, metav1.UpdateOptions{FieldManager: component})
	}
	if err != nil {
		return "", err
	}
	return l.identity, nil
}

func (l *Lease) expired(lease *unstructured.Unstructured, now time.Time) bool {
	duration := leaseDuration
	if seconds, found, _ := unstructured.NestedInt64(lease.Object, "spec", "leaseDurationSeconds"); found {
		duration = time.Duration(seconds) * time.Second
	}
	renewed, err := time.Parse(time.RFC3339Nano, specText(lease, "renewTime"))
	return now.Sub(l.unchanged) > duration || err == nil && now.Sub(renewed) > duration+distantPast
}

// Release gives the Lease up, if it is held, so that a successor need not wait for it to expire.
func (l *Lease) Release(ctx context.Context) error {
	lease, err := l.resource.Get(ctx, LeaseName, metav1.GetOptions{})
	if err == nil && specText(lease, "holderIdentity") == l.identity {
		unstructured.RemoveNestedField(lease.Object, "spec", "holderIdentity")
		_, err = l.resource.Update(ctx, lease, metav1.UpdateOptions{FieldManager: component})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot release Lease %s: %w", LeaseName, err)
	}
	return nil
}

func specText(lease *unstructured.Unstructured, field string) string {
	text, _, _ := unstructured.NestedString(lease.Object, "spec", field)
	return text
}
