package sink

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/reverser/reverser/store"
)

func TestFactKeepsIdentityAndNoContent(t *testing.T) {
	f := newFixture(t)
	const secret = `{"metadata":{"name":"db-x","uid":"u","resourceVersion":"7"},"data":{"password":"aHVudGVyMg=="}}`
	f.audit(auditEvent(`"level":"RequestResponse","verb":"create","requestURI":"/x?fieldManager=my+tool","responseStatus":{"code":201}`,
		`"objectRef":{"resource":"secrets","namespace":"team-a","name":"","uid":"copied","resourceVersion":"3"}`,
		`"user":{"username":"backend","extra":{"configbutler.ai/claims/email":["backend@example.com"]}}`,
		`"impersonatedUser":{"username":"oidc:1","extra":{"configbutler.ai/claims/display-name":["Zoë <Z>"]}}`,
		`"requestObject":`+secret, `"responseObject":`+secret))
	want := []store.Fact{{
		Type: "secrets", Name: "db-x", Verb: "create", Code: 201, Manager: "my tool", UID: "u", Version: "7",
		Actor: store.Actor{Username: "oidc:1", DisplayName: "Zoë <Z>", ImpersonatedBy: "backend"},
		Began: time.Date(2026, 1, 2, 3, 4, 1, 1000, time.UTC), Ended: time.Date(2026, 1, 2, 3, 4, 2, 2000, time.UTC), Received: f.now,
	}}
	if got := f.facts(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestReduce(t *testing.T) {
	const (
		full      = `"level":"RequestResponse"`
		del       = `"verb":"delete"`
		dryURI    = `"requestURI":"/x?dryRun=All"`
		truncated = `"annotations":{"audit.k8s.io/truncated":"true"}`
		evict     = `"verb":"create","objectRef":{"subresource":"eviction"}`
		patched   = "alice patch configmaps"
		deleted   = "alice delete configmaps"
	)
	type members = []string
	for name, c := range map[string]struct {
		members
		want string // an outcome, or the fact's summary
	}{
		"another namespace":           {members{`"objectRef":{"namespace":"team-b"}`}, "other_namespace"},
		"the Namespace itself":        {members{`"objectRef":{"resource":"namespaces"}`}, "irrelevant"},
		"not yet complete":            {members{`"stage":"RequestReceived"`}, "irrelevant"},
		"a read":                      {members{`"verb":"get"`}, "irrelevant"},
		"a token request":             {members{`"verb":"create","objectRef":{"subresource":"token"}`}, "irrelevant"},
		"a conflict":                  {members{`"responseStatus":{"code":409}`}, "rejected"},
		"a timeout is a rival":        {members{`"responseStatus":{"code":504,"details":{"uid":"u"}}`}, patched},
		"a dry run that timed out":    {members{dryURI, `"responseStatus":{"code":504}`}, "dry_run"},
		"no status":                   {members{`"responseStatus":{"code":0}`}, "invalid"},
		"no user":                     {members{`"user":{"username":""}`}, "invalid"},
		"no time":                     {members{`"stageTimestamp":"yesterday"`}, "invalid"},
		"a time beyond JSON":          {members{`"stageTimestamp":"9999-12-31T23:59:59-01:00"`}, "invalid"},
		"an escaped dryRun":           {members{`"requestURI":"/x?%zz&dry%52un=All"`}, "dry_run"},
		"dryRun as a value":           {members{`"requestURI":"/x?fieldManager=dryRun=All"`}, patched},
		"dryRun as an object's field": {members{full, `"requestObject":{"dryRun":["All"]}`}, patched},
		"a JSON patch":                {members{full, `"requestObject":[{"op":"add"}]`}, patched},
		"delete without a body":       {members{full, del}, deleted},
		"delete, dry in the query":    {members{full, del, dryURI}, "dry_run"},
		"delete, dry in the body":     {members{`"level":"Request"`, del, `"requestObject":{"dryRun":["All"]}`}, "dry_run"},
		"delete, the body wins":       {members{full, del, dryURI, `"requestObject":{"kind":"DeleteOptions"}`}, deleted},
		"delete, a body might win":    {members{del, dryURI}, deleted + " maybe-dry"},
		"delete, truncated":           {members{full, del, truncated}, deleted + " maybe-dry"},
		"eviction, dry in the body":   {members{full, evict, `"requestObject":{"deleteOptions":{"dryRun":["All"]}}`}, "dry_run"},
		"eviction at Metadata":        {members{evict}, "alice create configmaps eviction maybe-dry"},
		"a Table's version":           {members{full, `"responseObject":{"kind":"Table","metadata":{"resourceVersion":"9"}}`}, patched},
		"a collection as a Table": {
			members{full, `"verb":"deletecollection","responseObject":{"kind":"Table"}`}, "alice deletecollection configmaps false 0",
		},
		"an empty collection": {
			members{full, `"verb":"deletecollection","responseObject":{"kind":"ConfigMapList","items":null}`}, "alice deletecollection configmaps true 0",
		},
		"a stamp":                  {members{stamped("changed/u/7/cart")}, patched + " stamp u 7 false"},
		"a stamped no-op":          {members{stamped("unchanged/u/7/cart")}, patched + " stamp u 7 true"},
		"a stamped timeout":        {members{stamped("changed/u/7/cart"), `"responseStatus":{"code":504}`}, patched + " stamp u 7 false"},
		"a stamped deletion":       {members{del, dryURI, stamped("changed/u/7/cart")}, deleted + " u"},
		"a stamped dry deletion":   {members{del, stamped("dry-run/u/7/cart")}, "dry_run"},
		"a stamped collection":     {members{`"verb":"deletecollection"`, stamped("changed/u/7/cart")}, "alice deletecollection configmaps false 0"},
		"another object's stamp":   {members{stamped("changed/u/7/other")}, patched},
		"a malformed stamp":        {members{stamped("changed/u/7/cart, changed/u/8/cart")}, patched},
		"another policy's stamp":   {members{`"annotations":{"my.stamp.configbutler.ai/write":"changed/u/7/cart"}`}, patched},
		"a stamp in the object":    {members{full, `"requestObject":{"metadata":{` + stamped("changed/u/7/cart") + `},` + stamped("dry-run/u/7/cart") + `}`}, patched},
		"the deepest legal object": {members{full, `"requestObject":{"spec":` + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000) + `}`}, patched},
		"fields that look like metadata": {
			members{full, `"responseObject":{"metadata":{"uid":"mine","resourceVersion":"1"},"Metadata":{"uid":"your"},"items":3}`}, patched + " mine 1",
		},
	} {
		writes, outcomes, err := reduce(auditEvent(c.members...))
		check(t, err)
		var got string
		for outcome := range outcomes {
			got += string(outcome)
		}
		if len(writes) == 1 {
			got = summary(writes[0].Fact)
			checkRelayed(t, writes)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPanicIsARival(t *testing.T) {
	f := newFixture(t)
	f.audit(auditEvent(`"stage":"Panic"`))
	if facts := f.facts(); len(facts) != 1 || facts[0].Code != 500 {
		t.Errorf("got %+v", facts)
	}
}

func stamped(value string) string {
	return `"annotations":{"stamp.configbutler.ai/write":"` + value + `"}`
}

func TestStampNamesAGeneratedObject(t *testing.T) {
	writes, _, err := reduce(auditEvent(`"verb":"create","objectRef":{"name":""}`, stamped("changed/u//job-x7")))
	if err != nil || len(writes) != 1 || writes[0].Name != "job-x7" || *writes[0].Stamp != (store.Stamp{UID: "u"}) {
		t.Fatalf("%+v, %v", writes, err)
	}
	checkRelayed(t, writes)
}
