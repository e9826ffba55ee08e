package gitops

import (
	"errors"
	"slices"
	"time"

	"github.com/reverser/reverser/store"
)

const (
	// lastCommits has, under Ref.Key, the last commit that the target made for each object.
	lastCommits store.Table[lastCommit] = "gitops/last-commits"
	// removals queues those of its records whose documents are gone, to forget the oldest.
	removals store.Queue[removal] = "gitops/removals"

	keptRemovals = 1000
	maxSubject   = 200
)

// Commit describes one of a target's commits. Its JSON is part of the store's format.
type Commit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
	// Author is the name in Git. Username is set if that is a user of the API server.
	Author   string `json:"author"`
	Username string `json:"username,omitempty"`
	// Unresolved, Sync, Evidence and Doubts are as in [store.Window].
	Unresolved bool     `json:"unresolved,omitempty"`
	Sync       bool     `json:"sync,omitempty"`
	Evidence   []string `json:"evidence,omitempty"`
	Doubts     []string `json:"doubts,omitempty"`
	// Changed is the time of its last change, and Pushed when the remote was known to have it.
	Changed time.Time `json:"changed"`
	Pushed  time.Time `json:"pushed,omitzero"`
}

type lastCommit struct {
	Commit
	// File is where an updated or removed document was.
	File    string `json:"file,omitempty"`
	Removed bool   `json:"removed,omitempty"`
}

type removal struct {
	Object string `json:"object"`
	Commit string `json:"commit"`
}

// loggedCommit is a commit of an attempt, and the objects that it wrote.
type loggedCommit struct {
	Commit
	Objects []writtenObject `json:"objects"`
}

type writtenObject struct {
	Key     string `json:"key"`
	File    string `json:"file,omitempty"`
	Removed bool   `json:"removed,omitempty"`
}

// logCommit adds the draft's commit to the attempt, so that it is remembered even if the push's answer is lost.
func (d *draft) logCommit(c madeCommit) {
	w := d.window
	logged := loggedCommit{Objects: d.objects, Commit: Commit{
		ID: c.id, Subject: shorten(subjectOf(c.Message), maxSubject), Author: c.Author.Name, Changed: c.Author.When,
		Unresolved: w.Unresolved, Sync: w.Sync, Evidence: w.Evidence, Doubts: w.Doubts,
	}}
	if w.Actor != nil {
		logged.Username = w.Actor.Username
	}
	d.Log = append(d.Log, logged)
}

// withRecent returns the newest commits, newest first, once an attempt's have joined them.
func withRecent(recent []Commit, log []loggedCommit, pushed time.Time) (all []Commit) {
	for _, c := range slices.Backward(log[max(0, len(log)-listLimit):]) {
		c.Pushed = pushed
		all = append(all, c.Commit)
	}
	return append(all, recent[:min(len(recent), listLimit-len(all))]...)
}

// storeLastCommits writes one small record for each object of an attempt.
func (l *ledger) storeLastCommits(tx *store.Tx, log []loggedCommit, pushed time.Time) error {
	removed := false
	for _, c := range log {
		c.Pushed = pushed
		for _, o := range c.Objects {
			err := lastCommits.Put(tx, l.scope, o.Key, lastCommit{Commit: c.Commit, File: o.File, Removed: o.Removed})
			if err == nil && o.Removed {
				removed = true
				_, err = removals.Append(tx, l.scope, removal{Object: o.Key, Commit: c.ID})
			}
			if err != nil {
				return err
			}
		}
	}
	if !removed {
		return nil
	}
	return l.forgetOldRemovals(tx)
}

func (l *ledger) forgetOldRemovals(tx *store.Tx) error {
	size, err := removals.Size(tx, l.scope)
	if err != nil || size.Records <= keptRemovals {
		return err
	}
	old := map[uint64]removal{}
	errs := []error{removals.Scan(tx, l.scope, 0, func(position uint64, r removal) bool {
		old[position] = r
		return int64(len(old)) < size.Records-keptRemovals
	})}
	for position, r := range old {
		last, _, err := lastCommits.Get(tx, l.scope, r.Object)
		if err == nil && last.Removed && last.ID == r.Commit { // else the object has come back since
			err = lastCommits.Delete(tx, l.scope, r.Object)
		}
		errs = append(errs, err, removals.Delete(tx, l.scope, position))
	}
	return errors.Join(errs...)
}

// shorten cuts text to a number of characters.
func shorten(text string, limit int) string {
	for i := range text {
		if limit--; limit < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
