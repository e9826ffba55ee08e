package gitops

import (
	"maps"
	"slices"

	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

const (
	checkpointsTable store.Table[checkpoint] = "gitops/checkpoint" // under checkpointKey

	checkpointKey = "target"
)

// checkpoint is what an orderly stop leaves, so that the next start need neither read
// every file nor compare every object. It only saves work: without one, both are done.
type checkpoint struct {
	// The rest holds only for the same release, namespace and path.
	Version   string `json:"version"`
	Namespace string `json:"namespace"`
	Path      string `json:"path"`

	Commit string      `json:"commit"`
	Files  folder.Memo `json:"files"`
	// Every object of the Compared types agreed with Commit, but for the Suspects.
	// What the cluster changes later shows in the journal or among the touched.
	Compared []store.Watch     `json:"compared"`
	Suspects []object.Identity `json:"suspects"`
}

// saveCheckpoint is for a mirror that has had its last turn.
func (m *mirror) saveCheckpoint() {
	opts := m.lane.opts
	if m.folder == nil || m.at == "" || m.at != m.lane.head.Commit {
		return
	}
	m.drift.suspect(slices.Collect(maps.Keys(m.drift.found))...)
	c := checkpoint{
		Version: opts.Version, Namespace: opts.Namespace, Path: m.Path, Commit: m.at, Files: m.folder.Memo(),
		Compared: slices.Collect(maps.Values(m.drift.watches)), Suspects: slices.Collect(maps.Keys(m.drift.suspects)),
	}
	if err := opts.Store.Admit(func(tx *store.Tx) error { return checkpointsTable.Put(tx, m.Key, checkpointKey, c) }); err != nil {
		m.log.Debug("the next start will read the whole folder", "error", err)
	}
}

// resume opens the folder where a checkpoint left it, if there is one of any use. It
// deletes the checkpoint first, because the suspects of this run would be missing from it.
func (m *mirror) resume() error {
	opts := m.lane.opts
	c, found, unreadable := read(opts.Store, checkpointsTable, m.Key, checkpointKey)
	if !found && unreadable == nil {
		return nil
	}
	if err := opts.Store.Update(func(tx *store.Tx) error { return checkpointsTable.Delete(tx, m.Key, checkpointKey) }); err != nil {
		return err
	}
	if !found || c.Version != opts.Version || c.Namespace != opts.Namespace || c.Path != m.Path {
		return nil
	}
	tree, err := m.lane.branch.Tree(c.Commit)
	if err == nil {
		m.folder, err = folder.Reopen(tree, m.folderOptions(), c.Files)
	}
	if err != nil {
		m.log.Debug("reading the whole folder", "error", err) // the cache may have been deleted
		return nil
	}
	m.tree, m.at = tree, c.Commit
	m.drift.suspect(c.Suspects...)
	m.drift.watches = map[object.Identity]store.Watch{}
	for _, w := range c.Compared {
		m.drift.watches[identityOf(store.Ref{Type: w.Type})] = w
	}
	return nil
}
