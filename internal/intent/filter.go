package intent

import (
	"slices"

	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// Filter separates what people changed from what is nobody's intent: an
// applier's echo of Git, an autoscaler's replicas, a pause or other [control],
// and what a target ignores. It judges each field by the object's managedFields.
type Filter struct {
	Shape *object.Shape
	Table *Table
	// Managers and Fields are what the target ignores.
	Managers []string
	Fields   []object.Path
	// Autoscalers returns the namespace's HorizontalPodAutoscalers. It is called only
	// for a change of replicas that managedFields credit to nobody, or to an unknown user
	// of the scale subresource. If it is nil or returns none, such a change counts as a person's.
	Autoscalers func() []object.Object
}

// Previous is what was stored of an object's last seen state.
type Previous struct {
	// Content and Omitted are those of its [View].
	Content object.Object
	Omitted []store.Omission
	// Owners is State.Owners of that state.
	Owners string
	// Gap says that any number of writes may lie between that state and the new one.
	Gap bool
}

// State is what to store beside an object's content, after every event, even
// one that changed no content.
type State struct {
	// Owners is a digest of who owned which fields, by which the next removal is
	// judged. It holds no values, and is empty for objects that only people write.
	Owners string
	// Ignored lists the fields that may differ from Git without being drift.
	Ignored []string
	// Omitted says why, for those of them that the object has.
	Omitted []store.Omission
}

// Updated is what [Filter.Update] finds.
type Updated struct {
	State
	// Before is the previous content with all that is nobody's intent brought up to date.
	Before object.Object
	// Intent says that Before still differs from the new content.
	Intent bool
	// Manager is the field manager behind that difference, or "" if that is not settled.
	Manager string
	// Scaled and MaybeAutoscaled are as in [store.Change].
	Scaled, MaybeAutoscaled bool
}

// Created is what [Filter.Create] finds of an object without a previous state.
type Created struct {
	State
	// Excluded lists the fields that are nobody's intent.
	Excluded []string
	// Echo says that appliers or ignored managers wrote all of the object.
	Echo bool
	// Manager is the only field manager of its content, or "".
	Manager string
}

// Update judges the step from a previous state to live, of which clean is the [View]'s Content.
func (f Filter) Update(previous Previous, live, clean object.Object) Updated {
	managers, past := f.managers(live), parseDigest(previous.Owners)
	root := rootOf(managers, clean, f.Shape)
	autoscaled := f.autoscaled(root, previous, past)
	result := Updated{State: f.state(managers, root, autoscaled), Before: clean}
	edits := object.Diff(previous.Content, clean, f.Shape)
	if len(edits) == 0 {
		return result
	}

	step := newStep(root, managers, past, previous.Gap, live, edits)
	ignored, controlled := f.ignoredEdits(previous.Content, clean), controlsOn(clean)
	if scalers, unknown := f.unknownScalers(root); unknown && !previous.Gap && len(edits) == 1 && replicasPath.Covers(edits[0].Path) {
		// A program that is recorded may be a person's tool, which audit can tell.
		result.Scaled, result.MaybeAutoscaled = true, autoscaled && len(scalers) > 0
		autoscaled = autoscaled && !result.MaybeAutoscaled
	}
	var folded []object.Edit
	var unfolded []object.Path // people's fields inside items that are folded
	var intended []managedEdit
	for _, c := range step.changes {
		switch {
		case ignored(c.Path) || slices.ContainsFunc(controlled, c.Path.Overlaps) || (autoscaled && replicasPath.Covers(c.Path)) || step.isEcho(c):
			folded = append(folded, c.Edit)
		case step.isSharedItem(c):
			folded = append(folded, c.Edit)
			for _, path := range step.peoplesFields(c) {
				unfolded = append(unfolded, path)
				intended = append(intended, managedEdit{writers: root.at(path).owners()})
			}
		default:
			intended = append(intended, c)
		}
	}
	if len(intended) == 0 {
		return result
	}
	source := object.Source{Shape: f.Shape, Live: object.Without(clean, unfolded, f.Shape)}
	result.Before = object.Apply(previous.Content, folded, source)
	result.Intent, result.Manager = true, soleWriter(intended, previous.Gap)
	return result
}

// UpdateOpaque judges a change to an object whose previous content was not kept,
// as a Secret's is not. It is an echo if appliers or ignored managers wrote and
// nobody else can be seen to have.
func (f Filter) UpdateOpaque(previous Previous, live, clean object.Object) (state State, echo bool) {
	managers, past := f.managers(live), parseDigest(previous.Owners)
	state = f.state(managers, rootOf(managers, clean, f.Shape), false)
	for _, m := range managers {
		if !past.wroteSince(m, previous.Gap) {
			continue
		}
		if m.role == person {
			return state, false
		}
		echo = echo || m.role == applier || m.role == ignoredManager
	}
	return state, echo
}

// Create judges a new or first seen object, of which clean is the [View]'s Content.
func (f Filter) Create(live, clean object.Object) Created {
	managers := f.managers(live)
	root := rootOf(managers, clean, f.Shape)
	result := Created{State: f.state(managers, root, f.autoscaled(root, Previous{}, digest{}))}
	result.Excluded = slices.Clone(result.Ignored)

	writers := root.leafOwners(nil)
	result.Manager = writers.name()
	result.Echo = !writers.any(person) && (writers.any(applier) || writers.any(ignoredManager))
	if writers.any(applier) {
		result.Excluded = append(result.Excluded, appliedFields(root)...)
	}
	slices.Sort(result.Excluded)
	result.Excluded = slices.Compact(result.Excluded)
	return result
}

// appliedFields names the largest parts in which an applier, and no person alone,
// owns something. That takes in the defaults and injected values, which nobody owns.
func appliedFields(root position) (paths []string) {
	root.walk(func(at position) bool {
		if !at.owners().any(applier) {
			return false
		}
		holdsIdentity := len(at.path) == 0 || (len(at.path) == 1 && at.path[0].Field == "metadata")
		if holdsIdentity || (at.owners().any(person) && len(peoplesFields(at)) > 0) {
			return true
		}
		paths = append(paths, at.path.String())
		return false
	})
	return paths
}

// peoplesFields names the leaves under a position that people own and appliers do not.
func peoplesFields(under position) (paths []object.Path) {
	under.walk(func(at position) bool {
		owners := at.owners()
		if at.isLeaf() && owners.any(person) && !owners.any(applier) {
			paths = append(paths, at.path)
		}
		return owners.any(person)
	})
	return paths
}

// ignoredEdits returns a test for edits that touch only ignored fields, which may
// also lie inside a list that is edited as a whole.
func (f Filter) ignoredEdits(before, after object.Object) func(object.Path) bool {
	before, after = object.Without(before, f.Fields, f.Shape), object.Without(after, f.Fields, f.Shape)
	return func(path object.Path) bool {
		if !slices.ContainsFunc(f.Fields, path.Overlaps) {
			return false
		}
		a, _ := object.Get(before, path, f.Shape)
		b, _ := object.Get(after, path, f.Shape)
		return object.Equal(a, b, nil)
	}
}

func (f Filter) state(managers owners, root position, autoscaled bool) State {
	state := State{Owners: makeDigest(managers, root, autoscaled)}
	clean, _ := root.value.(object.Object)
	ignore := func(pattern object.Path, reason string) {
		field := pattern.String()
		if state.Ignored = append(state.Ignored, field); reason != store.OmitIgnored || len(find(clean, pattern)) > 0 {
			state.Omitted = append(state.Omitted, store.Omission{Field: field, Reason: reason})
		}
	}
	for _, pattern := range f.Fields {
		ignore(pattern, store.OmitIgnored)
	}
	for _, path := range controlsOn(clean) {
		ignore(path, store.OmitPause)
	}
	if autoscaled {
		ignore(replicasPath, store.OmitAutoscaler)
	}
	root.walk(func(at position) bool {
		owners := at.owners()
		i := slices.IndexFunc(owners, func(m *manager) bool { return m.role == autoscaler || m.role == ignoredManager })
		if i >= 0 && !owners.any(person) && !owners.any(applier) && (at.isLeaf() || at.isItem()) {
			ignore(at.path, owners[i].reason())
			return false
		}
		return i >= 0
	})
	slices.Sort(state.Ignored)
	state.Ignored = slices.Compact(state.Ignored)
	return state
}

// soleWriter names the manager of the intended changes. Removals leave no trace,
// so they go with the other changes only when all came in one write.
func soleWriter(changes []managedEdit, gap bool) string {
	var writers owners
	for _, c := range changes {
		if gap && len(c.writers) == 0 {
			return ""
		}
		writers = writers.with(c.writers...)
	}
	return writers.name()
}
