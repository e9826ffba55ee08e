package remote

import (
	"context"
	"errors"
	"fmt"
	"math"
)

// Landed reports whether tip, made on base, is in the branch's history. It settles
// a push whose answer was lost, and needs nothing from before but the two ids. If
// the branch is gone, it looks in the default branch, into which it may have been merged.
func (b *Branch) Landed(ctx context.Context, base, tip string) (bool, error) {
	baseID, baseErr := parseID(base)
	tipID, tipErr := parseID(tip)
	if err := errors.Join(baseErr, tipErr); err != nil {
		return false, err
	}
	head, err := b.Fetch(ctx)
	for depth := int64(1); err == nil; {
		var found, certain bool
		if found, certain, err = b.objects.search(head.id(), baseID, tipID); err != nil {
			break
		}
		if found {
			_ = b.objects.settle(tipID) // only saves memory
			return true, nil
		}
		// With all history asked for, what is still missing the server lacks too.
		if certain || depth == math.MaxInt32 {
			return false, nil
		}
		if depth *= 8; depth > 1<<16 {
			depth = math.MaxInt32 // the protocol's word for everything
		}
		head, err = b.server.fetch(ctx, &b.objects, int(depth))
	}
	return false, fmt.Errorf("find out whether the last push arrived: %w", err)
}

// search looks for tip in the known history of head. The answer is certain when
// every line of that history ends or runs into the history of base, where a
// descendant of base cannot be. Meeting base once is not enough: the other side
// of a merge may still hold tip.
func (o *objects) search(head, base, tip oid) (found, certain bool, err error) {
	seen := map[oid]bool{{}: true}
	if _, _, err := o.walk(base, oid{}, seen); err != nil {
		return false, false, err
	}
	return o.walk(head, tip, seen)
}

// walk visits the unseen ancestors of start until it meets goal. It is complete if none was missing.
func (o *objects) walk(start, goal oid, seen map[oid]bool) (found, complete bool, err error) {
	complete = true
	for queue := []oid{start}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if id == goal && !goal.IsZero() {
			return true, true, nil
		}
		if seen[id] {
			continue
		}
		seen[id] = true
		if !o.has(id) {
			complete = false
			continue
		}
		_, parents, err := o.links(id)
		if err != nil {
			return false, false, err
		}
		queue = append(queue, parents...)
	}
	return false, complete, nil
}
