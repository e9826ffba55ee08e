package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

const (
	retryDelay = time.Second
	// probeDelay is how often a type that is absent or forbidden is tried again. Its
	// CRD cannot be watched with a namespace's rights.
	probeDelay = 4 * time.Second
	// watchLife bounds a watch, so that a connection which died in silence is noticed.
	watchLife = 5 * time.Minute
	pageSize  = 500
)

// Update is news about a kind. Exactly one of Err, Listed, Put and Deleted is set.
type Update struct {
	// Err is why the kind cannot be read right now.
	Err error
	// Listed says that All replaces everything known before.
	Listed       bool
	All          []unstructured.Unstructured
	Put, Deleted *unstructured.Unstructured
}

// Follow lists and watches a kind until ctx ends, whatever fails meanwhile.
func (c *Client) Follow(ctx context.Context, kind Kind, report func(Update)) {
	resource := c.own(kind)
	for {
		all, version, err := list(ctx, resource)
		if err == nil {
			report(Update{Listed: true, All: all})
		}
		for err == nil {
			started := time.Now()
			version, err = watchFrom(ctx, resource, version, report)
			if err == nil && !Sleep(ctx, retryDelay-time.Since(started)) {
				return
			}
		}
		if ctx.Err() != nil {
			return
		}
		delay := retryDelay
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			delay = probeDelay
		}
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			report(Update{Err: err})
		}
		if !Sleep(ctx, delay) {
			return
		}
	}
}

func list(ctx context.Context, resource dynamic.ResourceInterface) (all []unstructured.Unstructured, version string, err error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, callTimeout)
		page, err := resource.List(pageCtx, options)
		cancel()
		if err != nil {
			return nil, "", err
		}
		all = append(all, page.Items...)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return all, page.GetResourceVersion(), nil
		}
	}
}

// watchFrom reports the events of one watch, and returns the version to go on from.
func watchFrom(ctx context.Context, resource dynamic.ResourceInterface, version string, report func(Update)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchLife+callTimeout)
	defer cancel()
	w, err := resource.Watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchLife.Seconds()))})
	if err != nil {
		return "", err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if event.Type == watch.Error || !ok {
			return "", apierrors.FromObject(event.Object)
		}
		version = object.GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			report(Update{Put: object})
		case watch.Deleted:
			report(Update{Deleted: object})
		default:
		}
	}
	return version, ctx.Err()
}
