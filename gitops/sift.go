package gitops

import (
	"context"
	"slices"
)

// sift pushes what the remote will take of a sync that it has rejected, before the
// rest is parked. A parked object would cost its next editors their authorship, and
// a sync is nobody's unit of work. The window stays in the outbox meanwhile: after
// a crash, the parts that landed are no longer a difference.
func (m *mirror) sift(ctx context.Context, w queuedWindow) error {
	changes, err := loadChanges(m.lane.opts.Store, m.Key, w.Changes)
	if err != nil {
		return err
	}
	var objects [][]uint64
	places := map[string]int{}
	for _, c := range changes {
		key := c.Object.Key()
		if _, met := places[key]; !met {
			places[key], objects = len(objects), append(objects, nil)
		}
		objects[places[key]] = append(objects[places[key]], c.positions...)
	}
	rejected := [][][]uint64{objects}
	for splits := 0; len(rejected) > 0 && splits < maxSplits; rejected = rejected[1:] {
		whole := rejected[0]
		if len(whole) < 2 {
			continue
		}
		splits++
		for _, half := range [][][]uint64{whole[:len(whole)/2], whole[len(whole)/2:]} {
			w.Changes = slices.Sorted(slices.Values(slices.Concat(half...)))
			cause, err := m.publish(ctx, nil, func(b *batch) error {
				err := b.addWindow(w)
				b.Results = nil
				return err
			})
			if err != nil {
				return err
			}
			if cause != nil {
				rejected = append(rejected, half)
			}
		}
	}
	return nil
}
