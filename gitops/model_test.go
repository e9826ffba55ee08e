package gitops

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

// model is a small cluster in which every value names who wrote it.
type model struct {
	*rig
	rand   *rand.Rand
	values int
	live   map[string]*modelObject
	// open holds the journalled changes whose windows have not closed, oldest first.
	open []store.Window
	// excused holds the objects that something other than the writer has made differ from Git.
	excused map[string]bool
	// spoilt holds what was in the files that a foreign commit has made unwritable.
	spoilt map[string]string
}

type modelObject struct {
	Data map[string]string `json:"data"`
	List []string          `json:"list"`
}

var (
	modelUsers = []string{"alice", "bob", "carol"}
	modelNames = []string{"m0", "m1", "m2"}
	modelValue = regexp.MustCompile(`\b(alice|bob|carol|echo)-\d+`)
)

func modelPath(name string) string { return "shop/configmaps/" + name + ".yaml" }

func (m *model) pick(from []string) string { return from[m.rand.IntN(len(from))] }

func (m *model) value(user string) string {
	m.values++
	if m.rand.IntN(6) == 0 {
		return fmt.Sprint(user, "-", m.values, "-hunter2")
	}
	return fmt.Sprint(user, "-", m.values)
}

func (m *model) change(name string) store.Change {
	content, err := yaml.Marshal(m.live[name])
	m.must(err)
	return m.next(configMaps, name, string(content))
}

// edit has a user change an object, or create or delete one.
func (m *model) edit(user, name string) {
	o := m.live[name]
	switch n := m.rand.IntN(10); {
	case o == nil:
		m.live[name] = &modelObject{Data: map[string]string{"a": m.value(user)}, List: []string{m.value(user), m.value(user)}}
	case n == 0 && m.spoilt[name] == "" && !m.hooked():
		// Were the removal refused, a later create would leave the old fields in Git.
		delete(m.live, name)
		m.open = append(m.open, m.journal(by(user), m.deletion(configMaps, name)))
		m.closeAll()
		return
	case n < 2:
		delete(o.Data, m.pick([]string{"b", "c"}))
	case n < 5:
		o.List[m.rand.IntN(len(o.List))] = m.value(user)
	default:
		o.Data[m.pick([]string{"a", "b", "c"})] = m.value(user)
	}
	m.open = append(m.open, m.journal(by(user), m.change(name)))
}

func (m *model) hooked() bool { return m.spoilt["hook"] != "" }

func (m *model) closeAll() {
	for _, w := range m.open {
		m.close(w)
	}
	m.open = nil
	m.must(m.writer.Drain(m.Context()))
}

// spoil breaks an object's file or puts a variable in it, or else mends it.
func (m *model) spoil(name string) {
	m.stop() // so that the file does not change under us
	defer m.start()
	file, found := m.repo.Show(m, "main", modelPath(name))
	switch was := m.spoilt[name]; was {
	case "":
		if !found {
			return
		}
		if value := regexp.MustCompile(`(?m)^  a: (.*)`).FindStringSubmatch(file); m.rand.IntN(2) == 0 {
			m.spoilt[name], file = value[1], strings.Replace(file, value[0], "  a: ${A}", 1)
		} else {
			m.spoilt[name], file = "broken", file+"broken: [\n"
		}
	default:
		m.spoilt[name], file = "", strings.Replace(strings.TrimSuffix(file, "broken: [\n"), "${A}", was, 1)
	}
	m.repo.Commit(m, "main", "Foreign", map[string]string{modelPath(name): file})
}

func (m *model) toggleHook() {
	if m.hooked() {
		m.spoilt["hook"] = ""
	} else {
		m.spoilt["hook"] = scanningHook
	}
	m.stop()
	m.repo.SetHook(m, "pre-receive", m.spoilt["hook"])
	m.start()
}

func (m *model) step() {
	name := m.pick(modelNames)
	switch n := m.rand.IntN(20); {
	case n < 11:
		m.edit(m.pick(modelUsers), name)
	case n < 14:
		m.closeAll()
	case n < 17:
		m.spoil(name)
	case n < 18:
		m.toggleHook()
	case n < 19 && m.live[name] != nil && name == modelNames[0]:
		m.live[name].Data["b"], m.excused[name] = m.value("echo"), true
		c := m.change(name)
		m.setLive(c.Object, store.Live{UID: name, Content: c.After})
	default:
		m.start()
	}
}

func TestRandomTroubleLosesNoEditAndCreditsNoOtherAuthor(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{
				rig: newRig(t, map[string]string{"README.md": "x"}), rand: rand.New(rand.NewPCG(seed, 1)),
				live: map[string]*modelObject{}, excused: map[string]bool{}, spoilt: map[string]string{},
			}
			m.opts.DriftAfter = 300 * time.Millisecond
			m.start()
			for range 50 {
				m.step()
			}
			if m.hooked() {
				m.toggleHook()
			}
			for _, name := range modelNames {
				if m.spoilt[name] != "" {
					m.spoil(name)
				}
			}
			m.closeAll()
			m.awaitRefusals(0)
			m.checkAuthors()
			for _, name := range modelNames {
				m.checkAgreement(name)
			}
		})
	}
}

func (m *model) checkAuthors() {
	for _, c := range m.repo.Log(m, "main") {
		if !slices.Contains(modelUsers, c.Author) {
			continue
		}
		added := map[string]int{}
		for line := range strings.Lines(m.repo.Diff(m, c.ID)) {
			added[modelValue.FindString(line)] += map[byte]int{'+': 1, '-': -1}[line[0]]
		}
		for value, n := range added {
			if n > 0 && value != "" && !strings.HasPrefix(value, c.Author) {
				m.Errorf("%s is credited with %s:\n%s", c.Author, value, m.repo.Git(m, "log", "-p", "-4", c.ID, "--", "shop"))
			}
		}
	}
}

func (m *model) checkAgreement(name string) {
	var inGit *modelObject
	file, _ := m.repo.Show(m, "main", modelPath(name))
	m.must(yaml.Unmarshal([]byte(file), &inGit))
	live := m.live[name]
	if string(object.Encode(inGit)) == string(object.Encode(live)) {
		return
	}
	if m.excused[name] && inGit != nil && live != nil {
		inGit.Data["b"] = live.Data["b"]
		if maps.DeleteFunc(inGit.Data, func(_, value string) bool { return value == "" }); maps.Equal(inGit.Data, live.Data) && slices.Equal(inGit.List, live.List) {
			lab.Eventually(m, func() error {
				if drift := m.writer.Status(m.target.Key).Drift; len(drift) != 1 || drift[0].Object != "ConfigMap/"+name {
					return fmt.Errorf("the drift is %+v", drift)
				}
				return nil
			})
			return
		}
	}
	m.Errorf("the cluster has %+v after\n%s", live, m.repo.Git(m, "log", "-p", "-5", "main", "--", modelPath(name)))
}
