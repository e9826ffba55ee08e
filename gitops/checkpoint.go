package gitops

import (
	"errors"

	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

const (
	checkpointsTable store.Table[checkpoint] = "gitops/checkpoint" // under checkpointKey

	checkpointKey = "target"
	// A checkpoint costs as much as there are objects. So a running target renews it only
	// after changes to one in checkpointShare of them, and at least checkpointChanges.
	checkpointShare   = 8
	checkpointChanges = 100
)

// checkpoint spares a start from reading every file and comparing every object. All that it
// says is about one commit and about live states by their fingerprints, so an old one is
// still true, and only saves less.
type checkpoint struct {
	// The rest holds only for the same release, namespace and path.
	Version   string `json:"version"`
	Namespace string `json:"namespace"`
	Path      string `json:"path"`

	Commit string      `json:"commit"`
	Files  folder.Memo `json:"files"`
	Agreed []agreement `json:"agreed"`
}

// agreement has, by name, the live states of one type that are no drift.
type agreement struct {
	Type   store.Type             `json:"type"`
	States map[string]fingerprint `json:"states"`
}

// renewCheckpoint is for a mirror that has nothing else to do.
func (m *mirror) renewCheckpoint() {
	if f := &m.drift; len(f.suspects) == 0 && f.changes >= max(checkpointChanges, m.checkpointed/checkpointShare) {
		m.saveCheckpoint()
	}
}

func (m *mirror) saveCheckpoint() {
	opts := m.lane.opts
	if m.folder == nil || m.at == "" || m.at != m.lane.head.Commit {
		return
	}
	c := checkpoint{Version: opts.Version, Namespace: opts.Namespace, Path: m.Path, Commit: m.at, Files: m.folder.Memo()}
	err := opts.Store.View(func(tx *store.Tx) (err error) {
		c.Agreed, err = m.drift.agreements(tx)
		return err
	})
	if err == nil {
		err = opts.Store.Admit(func(tx *store.Tx) error { return checkpointsTable.Put(tx, m.Key, checkpointKey, c) })
	}
	if err != nil {
		m.log.Debug("the next start will read more of the folder", "error", err)
	}
	m.drift.changes, m.checkpointed = 0, c.size()
}

func (c checkpoint) size() (objects int) {
	for _, a := range c.Agreed {
		objects += len(a.States)
	}
	return objects
}

// agreements leaves out the objects that differ, and those that have changed since they were compared.
func (f *driftFinder) agreements(tx *store.Tx) (all []agreement, err error) {
	watches, errWatches := f.listedWatches(tx)
	changed, errJournal := f.journalled(tx)
	errs := []error{errWatches, errJournal, store.Touched.Scan(tx, f.m.Key, store.Range{}, func(_ string, ref store.Ref) bool {
		changed[identityOf(ref)] = true
		return true
	})}
	for kind, w := range watches {
		a, compared := agreement{Type: w.Type, States: map[string]fingerprint{}}, sameCoverage(f.watches[kind], w)
		prefix := store.Ref{Type: w.Type}.Key()
		errs = append(errs, store.LastSeen.Scan(tx, f.m.Key, store.Range{Prefix: prefix}, func(key string, live store.Live) bool {
			id := identityOf(store.Ref{Type: w.Type, Name: key[len(prefix):]})
			if known, suspect := f.suspects[id]; known != 0 {
				a.States[id.Name] = known
			} else if compared && !suspect && !changed[id] && f.found[id] == nil {
				a.States[id.Name] = fingerprintOf(live)
			}
			return true
		}))
		all = append(all, a)
	}
	return all, errors.Join(errs...)
}

// resume opens the folder where a checkpoint left it, if there is one of any use.
func (m *mirror) resume() {
	opts := m.lane.opts
	c, found, _ := read(opts.Store, checkpointsTable, m.Key, checkpointKey) // another release's need not be readable
	if !found || c.Version != opts.Version || c.Namespace != opts.Namespace || c.Path != m.Path {
		return
	}
	tree, err := m.lane.branch.Tree(c.Commit)
	if err == nil {
		m.folder, err = folder.Reopen(tree, m.folderOptions(), c.Files)
	}
	if err != nil {
		m.log.Debug("reading the whole folder", "error", err) // the cache may no longer have the commit
		return
	}
	m.tree, m.at, m.checkpointed = tree, c.Commit, c.size()
	for _, a := range c.Agreed {
		for name, state := range a.States {
			m.drift.agrees(object.Identity{Group: a.Type.Group, Kind: a.Type.Kind, Name: name}, state)
		}
	}
}
