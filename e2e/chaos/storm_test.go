package chaos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reverser/reverser/internal/lab"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the faults, their lengths and the users' writes")
	faults = flag.Int("faults", 0, "least number of faults; 0 is a short, fixed list")
)

const writeGap = 80 * time.Millisecond

// round is the faults of each lane.
type round [][]fault

// shortPlan drops audit after its last restart, because a restart makes a change
// wait 100 s for a missing event.
func shortPlan() []round {
	return []round{
		{{apiGap}, {hookReject, lostAnswer}, {auditRepeated}},
		{{kill}, {gitHang, foreignPush, hookOnList}, {auditLate}},
		{{gitOutage, forcedPush}, {auditMissing}},
	}
}

// plan deals each lane's faults from a shuffled deck, so that every kind gets its turn.
func plan(random *rand.Rand, n int) (rounds []round) {
	deal := func(all []fault) func() fault {
		var deck []fault
		return func() (next fault) {
			if len(deck) == 0 {
				deck = slices.Clone(all)
				random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			next, deck = deck[0], deck[1:]
			return next
		}
	}
	process, git, audit := deal(processFaults), deal(gitFaults), deal(auditFaults)
	for ; n > 0; n -= 4 {
		rounds = append(rounds, round{{process()}, {git(), git()}, {audit()}})
	}
	return rounds
}

// storm is a rig under load. The process's lane owns the process and gaps, and Git's lane owns foreign.
type storm struct {
	*rig
	// pause is shared by writers, and taken to stop them.
	pause   sync.RWMutex
	gaps    [][2]time.Time
	foreign []foreignCommit
	lists   lists
}

// TestChaos restarts the shared API server, so it runs beside no other test.
func TestChaos(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	rounds := shortPlan()
	if *faults > 0 {
		rounds = plan(random, *faults)
	}
	s := &storm{rig: newRig(t)}
	s.user, s.window, s.grace = "user19", "300ms", 10*time.Second
	s.flags[slices.Index(s.flags, "configmaps")] = "configmaps,deployments"
	s.cluster.InstallCRDFiles(t, filepath.Join(lab.Root(t), "helm", "platform", "crds"))
	s.cluster.Admission(t, s.namespace, s.sinkURL+"/validate-operator-types/"+sinkToken, s.certs.CA)
	for range 3 {
		s.commitAsForeigner()
	}
	s.start()

	began := time.Now()
	injected := s.run(rounds, random)
	if t.Failed() {
		return
	}
	s.settle()
	saves := s.team.outcomes()
	for deadline := time.Now().Add(lab.Patience); time.Now().Before(deadline); saves = s.team.outcomes() {
		if !slices.ContainsFunc(saves, func(s save) bool { return s.Outcome == "" }) {
			break
		}
		time.Sleep(250 * time.Millisecond)
	}
	s.repo.Fsck(t)
	j := journal{Writes: s.excuse(s.team.log()), Saves: saves, Foreign: s.foreign}
	v := check(t, s.repo, j)
	onLists := checkLists(t, s.repo, s.excuse(s.lists.log()), s.lists.live)
	v.Violations = append(v.Violations, onLists.Violations...)
	t.Logf("writes to keyed lists: %d, in commits under their author: %d, under the committer: %s, lists hit by forced pushes: %d",
		len(s.lists.log()), onLists.Credited, tally(onLists.AuthorsLost), onLists.ForcedAway)
	t.Logf("seed %d, %s\nfaults: %s\nwrites: %d, foreign commits: %d, commits: %d\nwrites in commits under their author: %d\n"+
		"authors lost: %s\nfinal values undone by forced pushes: %d\nsaves: %s\nviolations: %d", *seed, time.Since(began).Round(time.Second),
		tally(injected), len(j.Writes), len(j.Foreign), v.Commits, v.Credited, tally(v.AuthorsLost), v.ForcedAway, tally(v.Outcomes), len(v.Violations))
	for _, violation := range v.Violations {
		t.Error(violation)
	}
	if v.Credited == 0 || v.Outcomes["Committed"] == 0 {
		t.Error("no write was credited, or no save committed, so the run shows nothing")
	}
}

func (s *storm) run(rounds []round, random *rand.Rand) (injected map[string]int) {
	split := func() *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }
	load := &workload{team: s.team, random: split(), users: []string{"alice", "bob", "carol", "user01", "user02"}, maxObjects: 8}
	var users sync.WaitGroup
	stop := make(chan struct{})
	users.Go(func() { s.work(load, stop) })
	defer users.Wait()
	defer close(stop)

	injected = map[string]int{}
	for i := 0; i < len(rounds) && !s.Failed(); i++ {
		var lanes sync.WaitGroup
		var names []string
		for _, lane := range rounds[i] {
			own := split()
			lanes.Go(func() {
				for _, f := range lane {
					f.inject(s, own)
				}
			})
			for _, f := range lane {
				injected[f.name]++
				names = append(names, f.name)
			}
		}
		s.Logf("%s round %d: %s", time.Now().Format(time.TimeOnly), i+1, strings.Join(names, "; "))
		lanes.Wait()
	}
	return injected
}

func (s *storm) work(load *workload, stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-time.After(writeGap):
		}
		func() {
			s.pause.RLock()
			defer s.pause.RUnlock()
			load.step()
		}()
	}
}

// rejectedObject finds the objects that were refused whole. Only for a removal does the log name a file.
var rejectedObject = regexp.MustCompile(`edit="configmaps/([^ :]+): (\S+ )?the remote rejected the push`)

// rejectedField finds the users' keys that were refused.
var rejectedField = regexp.MustCompile(`edit="configmaps/([^ :]+) data\.(\w+): (\S+ )?the remote rejected the push`)

// sharedObjects says, by UID, why an object that Git was owed whole has no one author.
func sharedObjects(logs string, writes []write) map[string]string {
	creations, removals := map[string]bool{}, map[string]bool{}
	for _, match := range rejectedObject.FindAllStringSubmatch(logs, -1) {
		if match[2] == "" {
			creations[match[1]] = true
		} else {
			removals[match[1]] = true
		}
	}
	shared, last := map[string]string{}, map[string]write{}
	for _, w := range writes {
		switch before, met := last[w.Object]; {
		case !met || before.User == w.User:
		case before.UID == w.UID && creations[w.Object]:
			shared[w.UID] = "several people edited a rejected creation"
		case before.UID != w.UID && removals[w.Object]:
			shared[w.UID] = "created after another's rejected removal"
		}
		last[w.Object] = w
	}
	return shared
}

// excuse marks the writes whose author the appliance could not know.
func (s *storm) excuse(writes []write) []write {
	var logs strings.Builder
	for _, p := range s.started {
		logs.WriteString(p.Logs())
	}
	shared, rejected := sharedObjects(logs.String(), writes), map[field]bool{}
	for _, match := range rejectedField.FindAllStringSubmatch(logs.String(), -1) {
		rejected[field{match[1], match[2]}] = true
	}
	for i, w := range writes {
		writes[i].Rejected = rejected[field{w.Object, w.User}]
		switch delivered := s.audit.deliveredAt(w); {
		case delivered.IsZero():
			writes[i].Excuse = "audit never delivered"
		case slices.ContainsFunc(s.gaps, func(gap [2]time.Time) bool { return w.At.After(gap[0]) && w.At.Before(gap[1]) }):
			writes[i].Excuse = inGap
		case delivered.Sub(w.At) > s.grace:
			writes[i].Excuse = "audit delivered after the grace"
		default:
			writes[i].Excuse = shared[w.UID]
		}
	}
	return writes
}

func tally(counts map[string]int) string {
	var parts []string
	total := 0
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts, total = append(parts, fmt.Sprintf("%s %d", name, counts[name])), total+counts[name]
	}
	return fmt.Sprintf("%d (%s)", total, strings.Join(parts, ", "))
}
