package gitops

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/reverser/reverser/internal/lab"
	"github.com/reverser/reverser/internal/object"
	"github.com/reverser/reverser/store"
)

var modelSeeds = flag.Uint64("seeds", 8, "how many random histories the writer's model test plays")

// model is a small cluster in which every value, and every variable's name, says who wrote it.
type model struct {
	*rig
	rand    *rand.Rand
	overlay bool
	values  int
	live    map[string]*modelObject
	// open holds the journalled changes whose windows have not closed, oldest first.
	open []store.Window
	// did has who has removed a variable, by its name, and who has reordered or deleted an object, by "order " or "delete " and its name.
	did map[string][]string
	// echoed says that something other than a person has changed "b" of m0.
	echoed bool
	// spelled has the value that ${A} stands for in an object's file: the one that it replaced, or that the object was then created with.
	spelled map[string]string
	hooked  bool
}

// modelObject is a ConfigMap or, if its name starts with d, a Deployment with these as its labels, args and env.
type modelObject struct {
	Data map[string]string
	List []string
	Env  []modelVariable
}

type modelVariable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// inherited is in the base of an overlay. A patch cannot say where an item goes, so its order is left alone.
const inherited = "d2"

// broken is a last line that makes a file unreadable.
const broken = "broken: [\n"

var (
	modelUsers = []string{"alice", "bob", "carol"}
	modelNames = []string{"m0", "d1", "d1", inherited}
	modelValue = regexp.MustCompile(`\b(alice|bob|carol|echo)[-_]\d+`)
)

func modelType(name string) store.Type {
	if name[0] == 'd' {
		return deployments
	}
	return configMaps
}

func (o *modelObject) content(name string) object.Object {
	content := object.Object{"data": o.Data, "list": o.List}
	if modelType(name) == deployments {
		container := object.Object{"name": "web", "image": "nginx", "args": o.List, "env": o.Env}
		pod := object.Object{"metadata": object.Object{"annotations": o.Data}, "spec": object.Object{"containers": []any{container}}}
		content = object.Object{"spec": object.Object{"template": pod}}
	}
	return content
}

func (m *model) path(name string) string {
	switch {
	case !m.overlay:
		return "shop/" + strings.ToLower(modelType(name).Key()) + "/" + name + ".yaml"
	case name == inherited:
		return "base/" + name + ".yaml"
	}
	return "shop/" + strings.ToLower(modelType(name).Kind) + "-" + name + ".yaml"
}

func (m *model) pick(from []string) string { return from[m.rand.IntN(len(from))] }

func (m *model) value(user string) string {
	m.values++
	if m.rand.IntN(6) == 0 {
		return fmt.Sprint(user, "-", m.values, "-hunter2")
	}
	return fmt.Sprint(user, "-", m.values)
}

func (m *model) variable(user string) modelVariable {
	value := m.value(user)
	return modelVariable{Name: fmt.Sprint(user, "_", m.values), Value: value}
}

func (m *model) change(name string) store.Change {
	return m.next(modelType(name), name, string(object.Encode(m.live[name].content(name))))
}

// edit has a user change an object, or create or delete one.
func (m *model) edit(user, name string) {
	o := m.live[name]
	n := m.rand.IntN(16)
	if o != nil && len(o.Env) == 0 {
		n %= 7
	}
	switch {
	case o == nil:
		o = &modelObject{Data: map[string]string{"a": m.value(user)}, List: []string{m.value(user), m.value(user)}}
		m.spelled[name] = o.Data["a"]
		if m.live[name] = o; modelType(name) == deployments {
			o.Env = []modelVariable{m.variable(user), m.variable(user)}
		}
	case n == 0 && name != inherited:
		delete(m.live, name)
		m.did["delete "+name] = append(m.did["delete "+name], user)
		m.open = append(m.open, m.journal(by(user), m.deletion(modelType(name), name)))
		m.Logf("w%d: %s deletes %s", m.windows+len(m.open), user, name)
		return
	case n < 2:
		delete(o.Data, m.pick([]string{"b", "c"}))
	case n < 4:
		o.List[m.rand.IntN(len(o.List))] = m.value(user)
	case n < 7:
		o.Data[m.pick([]string{"a", "b", "c"})] = m.value(user)
	default:
		m.editEnv(user, name, o)
	}
	m.open = append(m.open, m.journal(by(user), m.change(name)))
	m.Logf("w%d: %s makes %s %v", m.windows+len(m.open), user, name, *o)
}

func (m *model) editEnv(user, name string, o *modelObject) {
	i := m.rand.IntN(len(o.Env))
	switch n := m.rand.IntN(10); {
	case n < 3:
		o.Env = slices.Insert(o.Env, i, m.variable(user))
	case n < 5 && (name != inherited || !m.overlay):
		m.rand.Shuffle(len(o.Env), func(i, j int) { o.Env[i], o.Env[j] = o.Env[j], o.Env[i] })
		m.did["order "+name] = append(m.did["order "+name], user)
	case n < 6 && len(o.Env) > 1:
		m.did[o.Env[i].Name] = []string{user}
		o.Env = slices.Delete(o.Env, i, i+1)
	case n < 7:
		m.did[o.Env[i].Name] = []string{user}
		o.Env[i].Name = m.variable(user).Name
	default:
		o.Env[i].Value = m.value(user)
	}
}

func (m *model) closeAll() {
	for _, w := range m.open {
		m.close(w)
	}
	m.open = nil
	m.Log("the windows close")
	if problem, _ := errors.AsType[*Problem](m.writer.Drain(m.Context())); problem != nil && problem.Reason != "PushRejected" && problem.Reason != "FolderRefused" {
		m.Fatal(problem)
	}
}

func spoilt(file string) bool {
	return strings.Contains(file, "${A}") || strings.HasSuffix(file, broken)
}

// spoil breaks an object's file or puts a variable in it, or else mends it. The last push of the writer that it stops may still land.
func (m *model) spoil(name string) {
	m.stop()
	defer m.start()
	m.repo.Rewrite(m, "Foreign", m.path(name), func(file string) string {
		switch value := regexp.MustCompile(`(?m)^ +a: (.*)`).FindStringSubmatch(file); {
		case spoilt(file):
			m.Logf("the file of %s is mended", name)
			return strings.Replace(strings.TrimSuffix(file, broken), "${A}", m.spelled[name], 1)
		case value != nil && m.rand.IntN(2) == 0:
			m.Logf("the file of %s gets a variable for %s", name, value[1])
			if serial(value[1]) >= serial(m.spelled[name]) { // else the file is still that of a deleted object
				m.spelled[name] = value[1]
			}
			return strings.Replace(file, "a: "+value[1], "a: ${A}", 1)
		}
		m.Logf("the file of %s is broken", name)
		return file + broken
	})
}

// serial tells which of two values was written later.
func serial(value string) int {
	n, _ := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(value))
	return n
}

func (m *model) mendAll() {
	for _, name := range modelNames {
		if file, _ := m.repo.Show(m, "main", m.path(name)); spoilt(file) {
			m.spoil(name)
		}
	}
}

func (m *model) toggleHook() {
	m.stop()
	if m.hooked = !m.hooked; m.hooked {
		m.repo.SetHook(m, "pre-receive", scanningHook)
	} else {
		m.repo.SetHook(m, "pre-receive", "")
	}
	m.Log("the hook is on:", m.hooked)
	m.start()
}

func (m *model) step() {
	name := m.pick(modelNames)
	switch n := m.rand.IntN(40); {
	case n < 24:
		m.edit(m.pick(modelUsers), name)
	case n < 30:
		m.closeAll()
	case n < 33:
		m.spoil(name)
	case n < 35:
		m.toggleHook()
	case n < 36 && m.live["m0"] != nil:
		m.live["m0"].Data["b"], m.echoed = m.value("echo"), true
		c := m.change("m0")
		m.setLive(c.Object, store.Live{UID: "m0", Content: c.After})
	case n < 38:
		m.repo.Commit(m, "main", "Foreign", map[string]string{"shop/NOTES.md": fmt.Sprint(m.rand.Uint64())})
	default:
		m.target.AuthorPatches = m.rand.IntN(2) == 0
		m.start()
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		rand: rand.New(rand.NewPCG(seed, 1)), overlay: seed%2 == 1, did: map[string][]string{}, spelled: map[string]string{},
		live: map[string]*modelObject{inherited: {
			Data: map[string]string{"a": "base"}, List: []string{"one", "two"}, Env: []modelVariable{{"ONE", "base"}, {"TWO", "base"}},
		}},
	}
	base := m.live[inherited].content(inherited)
	base["apiVersion"], base["kind"], base["metadata"] = "apps/v1", "Deployment", object.Object{"name": inherited}
	text, _ := yaml.Marshal(base)
	files := map[string]string{m.path(inherited): string(text)}
	if m.overlay {
		files["base/kustomization.yaml"], files["shop/kustomization.yaml"] = "resources:\n- d2.yaml\n", "resources:\n- ../base\n"
	}
	m.rig = newRig(t, files)
	m.setLive(store.Ref{Type: deployments, Name: inherited}, store.Live{UID: inherited, Content: m.change(inherited).After})
	m.opts.DriftAfter = 300 * time.Millisecond
	return m
}

func TestRandomTroubleLosesNoEditAndCreditsNoOtherAuthor(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.start()
			if seed%4 < 2 {
				m.toggleHook()
			}
			for range 70 {
				m.step()
			}
			m.target.AuthorPatches = true
			if m.start(); m.hooked {
				m.toggleHook()
			}
			m.mendAll()
			m.closeAll()
			m.mendAll() // an object that was created again may have got its former text back
			m.awaitRefusals(0)
			m.checkAuthors()
			m.checkAgreement()
		})
	}
}

// checkAuthors demands that a person's commit adds only their values, and removes and moves only the variables that they did.
func (m *model) checkAuthors() {
	for _, c := range m.repo.Log(m, "main") {
		if !slices.Contains(modelUsers, c.Author) {
			continue
		}
		var name string
		added, files := map[string]int{}, map[string]string{}
		for line := range strings.Lines(m.repo.Diff(m, c.ID)) {
			if strings.HasPrefix(line, "diff ") {
				name = regexp.MustCompile(`[md]\d`).FindString(line)
			} else if value := modelValue.FindString(line); value != "" && strings.ContainsAny(line[:1], "+-") {
				added[value], files[value] = added[value]+map[byte]int{'+': 1, '-': -1}[line[0]], name
			}
		}
		for value, n := range added {
			isName := strings.Contains(value, "_")
			may := slices.Concat(m.did[value], m.did["delete "+files[value]])
			if n > 0 && !strings.HasPrefix(value, c.Author) || isName && n < 0 && !slices.Contains(may, c.Author) {
				m.Errorf("%s is credited with %s:\n%s", c.Author, value, m.repo.Git(m, "log", "-p", "-4", c.ID, "--", "shop"))
			}
		}
		if m.reorders(c.ID, m.path("d1")) && !slices.Contains(m.did["order d1"], c.Author) {
			m.Errorf("%s is credited with an order:\n%s", c.Author, m.repo.Git(m, "log", "-p", "-2", c.ID))
		}
	}
}

func (m *model) reorders(commit, path string) bool {
	names := func(revision string) []string {
		file, _ := m.repo.Show(m, revision, path)
		return regexp.MustCompile(`\w+_\d+`).FindAllString(file, -1)
	}
	before, after := names(commit+"~"), names(commit)
	before = slices.DeleteFunc(before, func(name string) bool { return !slices.Contains(after, name) })
	return !slices.Equal(before, slices.DeleteFunc(after, func(name string) bool { return !slices.Contains(before, name) }))
}

// rendered returns the objects that Git gives, by the real kustomize if it takes that.
func (m *model) rendered() map[string]object.Object {
	var documents []string
	if m.overlay {
		dir := m.TempDir()
		m.repo.Git(m, "--work-tree", dir, "checkout", "main", "--", ".")
		out, err := lab.Command{Path: lab.Program(m, "kustomize"), Args: []string{"build", dir + "/shop"}}.Output()
		m.must(err)
		documents = strings.Split(out, "\n---\n")
	} else {
		for _, name := range modelNames {
			if file, found := m.repo.Show(m, "main", m.path(name)); found {
				documents = append(documents, file)
			}
		}
	}
	objects := map[string]object.Object{}
	for _, document := range documents {
		var obj object.Object
		m.must(yaml.Unmarshal([]byte(document), &obj))
		objects[object.String(obj, "metadata", "name")] = obj
		maps.DeleteFunc(obj, func(key string, _ any) bool { return key == "apiVersion" || key == "kind" || key == "metadata" })
	}
	return objects
}

func (m *model) checkAgreement() {
	rendered := m.rendered()
	shape, err := object.ParseShape([]byte(deploymentSchema))
	m.must(err)
	for _, name := range modelNames {
		var live object.Object
		if m.live[name] != nil {
			live, err = object.Decode(object.Encode(m.live[name].content(name)))
			m.must(err)
		}
		differences := object.Diff(rendered[name], live, shape)
		if name == inherited && m.overlay {
			differences = object.Compare(rendered[name], object.Source{Live: live, Shape: shape})
		}
		if len(differences) == 1 && m.echoed && name == "m0" && differences[0].Path.String() == "data.b" {
			m.awaitDrift("ConfigMap/m0")
		} else if len(differences) > 0 {
			m.Errorf("%s differs from the cluster in %+v after\n%s", name, differences, m.repo.Git(m, "log", "-p", "-8", "main"))
		}
	}
}
