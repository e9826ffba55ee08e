package intent_test

import (
	"bytes"
	"testing"

	"github.com/reverser/reverser/internal/intent"
	"github.com/reverser/reverser/internal/object"
)

// FuzzClean gives the cleaner objects of any shape, as a CRD or a document in Git may have.
func FuzzClean(f *testing.F) {
	for _, seed := range []string{
		`{"apiVersion":"v1","kind":"Service","metadata":{"name":"a","namespace":"n","uid":"u","resourceVersion":"1","finalizers":["a/b"],
			"managedFields":[{"manager":"kubectl","operation":"Apply","fieldsV1":{"f:spec":{"f:ports":{"k:{\"port\":80}":{"f:nodePort":{}}}}}}]},
			"spec":{"type":"NodePort","clusterIP":"10.0.0.1","clusterIPs":["10.0.0.1"],"ports":[{"port":80,"targetPort":80,"nodePort":30000}]},"status":{}}`,
		`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"a","annotations":{"deployment.kubernetes.io/revision":"1"}},
			"spec":{"replicas":1,"template":{"metadata":{"creationTimestamp":null},"spec":{"containers":[{"name":"c","image":"i:latest","imagePullPolicy":"Always"}]}}}}`,
		`{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"a","uid":"u","labels":{"job-name":"a"}},
			"spec":{"selector":{"matchLabels":{"controller-uid":"u"}},"template":{"metadata":{"labels":{"controller-uid":"u"}}}}}`,
		`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","uid":"u","ownerReferences":[{"controller":true}]},
			"spec":{"nodeName":"n","volumes":[{"name":"kube-api-access-abcde","projected":{}}],"tolerations":[{}],"containers":[{"volumeMounts":[{"name":"kube-api-access-abcde"}]}]}}`,
		`{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"a","uid":"u"},"spec":{"volumeName":"pvc-u"}}`,
		`{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"default"},"secrets":[{"name":"default-token-abcde"}]}`,
		`{"apiVersion":"example.com/v1","kind":"Widget","metadata":[],"spec":null}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		live, err := object.Decode(text)
		if err != nil || live == nil {
			return
		}
		before := object.Encode(live)
		intent.NotMirrored(live)
		intent.Applier(live)
		clean := intent.Clean(live)
		cleaned := object.Encode(clean)
		intent.Minimal(clean, nil)
		if !bytes.Equal(object.Encode(live), before) || !bytes.Equal(object.Encode(clean), cleaned) {
			t.Fatalf("an argument was changed: %s", before)
		}
		if _, found := clean["status"]; found {
			t.Fatalf("the status stayed: %s", cleaned)
		}
		for _, field := range []string{"uid", "resourceVersion", "namespace", "managedFields"} {
			if _, found := object.Map(clean, "metadata")[field]; found {
				t.Fatalf("%s stayed: %s", field, cleaned)
			}
		}
		if again := object.Encode(intent.Clean(clean)); !bytes.Equal(again, cleaned) {
			t.Fatalf("cleaning again changed\n%s to\n%s", cleaned, again)
		}
	})
}
