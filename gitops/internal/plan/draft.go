package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reverser/reverser/gitops/internal/folder"
	"github.com/reverser/reverser/gitops/internal/merge"
	"github.com/reverser/reverser/gitops/internal/remote"
	"github.com/reverser/reverser/gitops/internal/unwritten"
	"github.com/reverser/reverser/gitops/internal/words"
	"github.com/reverser/reverser/internal/failpoint"
	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/outcomes"
	"github.com/reverser/reverser/store"
)

const maxSubject = 200

// draft collects what one commit will say, and what its outcome will.
type draft struct {
	window   store.Window
	rejected string
	// retry says that the window's refusals are known, and so no news.
	retry bool
	// additions are new objects that wait to be added together, which costs a
	// kustomization one edit and one proof.
	additions []addition

	objects  []outcomes.Object
	written  []messageChange
	managers []string
	// overrides names the fields where the window's edit won over another value in Git.
	overrides []string
	// kept stays empty unless the target is in review.
	kept Kept
	// helm has the trailers for a release's revisions.
	helm []string
}

type addition struct {
	step    *step
	change  *change
	earlier unwritten.Record
}

func newDraft(w store.Window, rejected string) *draft {
	w.Changes = nil // a claim keeps the window, and has no use for these
	return &draft{window: w, rejected: rejected}
}

// maxAdditions bounds the decoded objects that a first sync holds at once. Many
// are a gain only where they share a kustomization or a file.
func (p *Planner) maxAdditions() int {
	if p.opts.Folder.Plain() && !p.opts.Settings.SharedFiles {
		return 100
	}
	return 1000
}

// apply makes one step of an object, as a part of a draft.
func (p *Planner) apply(d *draft, c *change, do func(*step) error) error {
	waiting := func(a addition) bool { return a.change.Object.Name == c.Object.Name }
	if c.Op != store.Create || len(d.additions) >= p.maxAdditions() || slices.ContainsFunc(d.additions, waiting) {
		if err := p.add(d); err != nil {
			return err
		}
	}
	key := c.Object.Key()
	earlier, err := p.record(key)
	if err != nil {
		return err
	}
	s := &step{settings: &p.opts.Settings, change: c.Change, shortLived: c.shortLived, record: earlier, claim: unwritten.Claim{Window: d.window, Managers: c.managers}}
	s.replaying = p.replaying
	s.change.Applied = distinct(slices.Concat(c.Applied, earlier.Change.Applied))
	skipped, err := p.guard(key, func() (err error) {
		if s.document, err = p.open(s.change, d.rejected); err != nil {
			return err
		}
		return do(s)
	})
	switch {
	case err != nil:
		return err
	case skipped != nil:
		// Not even its record can be kept up. The difference shows as drift.
		c.refusal = fmt.Sprintf("%s: %v", merge.IdentityOf(c.Object), skipped)
		d.objects = append(d.objects, outcomes.Object{Key: key, Result: outcomes.Dropped, Code: folder.CodeBug, Message: skipped.Error()})
		p.setRecord(key, earlier, unwritten.Record{})
	case s.addition != nil:
		d.additions = append(d.additions, addition{s, c, earlier})
	default:
		p.conclude(d, c, s, earlier)
	}
	return nil
}

// open finds an object's document.
func (p *Planner) open(c store.Change, rejected string) (d *document, err error) {
	d = &document{folder: p.opts.Folder, source: p.opts.Source, ref: c.Object, id: merge.IdentityOf(c.Object), rejected: rejected}
	d.substitutes = func() bool { return c.Applier == store.Flux || p.appliedByFlux() }
	p.plan.Visited[d.id] = 0
	if d.schema, err = p.opts.Source.Schema(c.Object.Type); err != nil {
		return nil, err
	}
	if bug := p.opts.Broken[c.Object.Key()]; bug != nil {
		d.blocked = &cause{Code: folder.CodeBug, Message: bug.Error()}
	}
	if c.Values != nil {
		return d, p.openValues(d, c)
	} else if d.blocked != nil {
		return d, nil
	}
	failpoint.Panic(failpoint.Write, c.Object.Name)
	d.id = p.opts.Appliers.DocumentOf(d.id, c.Applier != "")
	err = d.lookUp()
	d.original, d.applied = d.inGit.Object, p.opts.Appliers.Edit(c, d.id, d.inGit.File, p.plan.Replaced[d.id])
	// Only a sensitive object, whose changes hold no state in the clear, may replace or remove its encrypted file.
	// Any other would come back in a clear one if it were deleted and created again.
	if d.inGit.Encrypted && (c.Before != nil || c.After != nil) {
		d.blocked = (*cause)(d.inGit.Sealed)
	}
	return d, err
}

// add gives the waiting new objects their documents.
func (p *Planner) add(d *draft) error {
	if len(d.additions) == 0 {
		return nil
	}
	objects := make([]folder.New, len(d.additions))
	for i, a := range d.additions {
		objects[i] = folder.New{Type: a.change.Object.Type, Object: a.step.addition, Created: seenCreated(a.step.change)}
	}
	for i, result := range p.opts.Folder.CreateAll(objects) {
		a := d.additions[i]
		s := a.step
		if err := s.refuse(s.document.write(outcomes.Added, nil, func() error { return result })); err != nil {
			return err
		}
		if result == nil && len(s.change.Excluded) == 0 && p.opts.Folder.Plain() {
			p.plan.Visited[s.document.id] = merge.FingerprintOf(store.Live{Content: s.change.After})
		}
		p.conclude(d, a.change, s, a.earlier)
		a.change.After = nil // a sync need not hold what it has written
	}
	clear(d.additions)
	d.additions = d.additions[:0]
	return nil
}

// conclude takes the results of a step into the draft and the plan.
func (p *Planner) conclude(d *draft, c *change, s *step, earlier unwritten.Record) {
	key, id := c.Object.Key(), merge.IdentityOf(c.Object)
	p.noteReplaced(s.document)
	p.noteLost(d, s, earlier)
	p.keep(d, s)
	p.setRecord(key, earlier, s.record)
	for _, write := range s.document.writes {
		c.written, d.objects, d.managers = true, append(d.objects, write), append(d.managers, s.claim.Managers...)
		d.written = append(d.written, messageChange{Action: string(write.Result), Kind: id.Kind, Name: id.Name, Fields: write.Fields})
	}
	if c.written && !d.retry {
		d.helm = append(d.helm, helmTrailers(c.Values)...)
	}
	if successor, renamed := s.document.successor(); renamed {
		p.plan.Visited[successor] = 0 // it is drift if nobody applies it
	}
	p.takeAlong(d, s.document.companions)
	for _, path := range s.document.overrides {
		d.overrides = append(d.overrides, id.String()+" "+path.String())
	}
	for _, claim := range s.dropped {
		p.plan.Outcomes = append(p.plan.Outcomes, outcomes.Outcome{Window: claim.Window, Objects: []outcomes.Object{notWritten(key, outcomes.Dropped, claim)}})
	}
	// An operator's own writes to its objects are nobody's edit.
	if c.refusal = s.elsewhere; s.elsewhere != "" && c.Op == store.Update && !d.window.Sync && (d.retry || c.Applier != "" || intent.ByHand(c.Manager)) {
		d.objects = append(d.objects, outcomes.Object{Key: key, Result: outcomes.LeftOut, Code: codeElsewhere, Message: s.elsewhere})
	}
	reconsider := false
	for _, claim := range s.record.Claims {
		// A retry's own claims have just been tried. Others' are worth it if it has changed anything.
		mine := claim.Window.ID == d.window.ID
		reconsider = reconsider || claim.Untried || !mine && (c.written || !d.retry)
		if d.retry || !mine && !claim.Untried {
			continue
		}
		result := outcomes.Refused
		c.refusal = strings.TrimSpace(id.String()+" "+claim.Field) + ": " + claim.Cause.String()
		if s.record.Held() != "" {
			result, c.refusal = outcomes.Held, fmt.Sprintf("the document of %s stays: %s", id, s.record.Held())
		}
		d.objects = append(d.objects, notWritten(key, result, claim))
	}
	if reconsider {
		p.plan.Reconsider = append(p.plan.Reconsider, key)
	}
}

func notWritten(key string, result outcomes.Result, claim unwritten.Claim) outcomes.Object {
	c := claim.Cause
	o := outcomes.Object{Key: key, Result: result, File: c.File, Line: c.Line, Code: c.Code, Message: c.Message}
	if claim.Field != "" {
		o.Fields = []string{claim.Field}
	}
	return o
}

// commit ends the draft. It returns "" when the files are as they were.
func (p *Planner) commit(d *draft) (id string, err error) {
	if err := p.add(d); err != nil || len(d.objects)+len(d.kept.Steps) == 0 {
		return "", err
	}
	outcome := outcomes.Outcome{Window: d.window, Objects: d.objects}
	if len(d.written) > 0 {
		c, person := d.commit(p.opts.Settings, p.opts.Now)
		if id, err = p.opts.Tree.Commit(c); id != "" {
			p.plan.Commits, p.plan.Tip = append(p.plan.Commits, Commit{ID: id, Parent: p.plan.Tip, Commit: c}), id
			subject, _, _ := strings.Cut(c.Message, "\n")
			outcome.Commit = &outcomes.Commit{
				ID: id, Branch: p.opts.Settings.Branch, Subject: words.Shorten(subject, maxSubject), Author: person.Name, Authored: c.Author.When,
			}
		} else {
			outcome.Objects = slices.DeleteFunc(d.objects, func(o outcomes.Object) bool { return o.Result.Written() })
		}
	}
	if s := p.opts.Settings; s.Base != "" && outcome.Commit != nil {
		outcome.Review = &outcomes.Review{Step: outcomes.StepPushed, Branch: s.Branch, Base: s.Base}
	}
	if d.kept.Window, d.kept.Commit = d.window, outcome.Commit; len(d.kept.Steps) > 0 {
		p.plan.Kept = append(p.plan.Kept, d.kept)
	}
	if len(outcome.Objects) > 0 {
		p.plan.Outcomes = append(p.plan.Outcomes, outcome)
	}
	return id, err
}

// Commit describes a commit of the appliance's own, which has nobody's edit.
func (s Settings) Commit(message string, now time.Time) remote.Commit {
	c, _ := newDraft(store.Window{Message: message}, "").commit(s, now)
	return c
}

// commit also returns who made the changes, who need not be its author.
func (d *draft) commit(s Settings, now time.Time) (remote.Commit, Person) {
	committer := Person{Name: cmp.Or(s.Committer.Name, defaultCommitter.Name), Email: cmp.Or(s.Committer.Email, defaultCommitter.Email)}
	person, text := s.Credit.person(d.window, committer), d.window.Message
	if strings.TrimSpace(text) == "" {
		text = s.Wording.render(d.window.Sync, messageData{Target: s.Target, Namespace: s.Namespace, Author: person.Name, Changes: d.written})
	}
	author, message := s.Credit.apply(person, committer, withTrailers(text, d.window, d.managers, d.overrides)+strings.Join(d.helm[:min(len(d.helm), listedChanges)], ""))
	return remote.Commit{
		Author:    remote.Person{Name: author.Name, Email: author.Email, When: cmp.Or(d.window.When, now)},
		Committer: remote.Person{Name: committer.Name, Email: committer.Email, When: now},
		Message:   message,
		Signer:    s.Signer,
	}, person
}
