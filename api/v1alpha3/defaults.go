package v1alpha3

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Default fills in what the API server would.
func (p *GitProvider) Default() {
	spec := &p.Spec
	if ref := spec.KnownHostsRef; ref != nil {
		ref.Kind = cmp.Or(ref.Kind, "ConfigMap")
	}
	spec.Push.MinInterval = cmp.Or(spec.Push.MinInterval, "0s")
	committer := &spec.Commit.Committer
	committer.Name = cmp.Or(committer.Name, "GitOps Reverser")
	committer.Email = cmp.Or(committer.Email, "noreply@gitops-reverser.invalid")
}

// Default fills in what the API server would.
func (t *GitTarget) Default() {
	spec := &t.Spec
	spec.ProviderRef.Group = cmp.Or(spec.ProviderRef.Group, GroupVersion.Group)
	spec.ProviderRef.Kind = cmp.Or(spec.ProviderRef.Kind, "GitProvider")
	spec.Commit.Window.IdleTimeout = cmp.Or(spec.Commit.Window.IdleTimeout, "5s")
	spec.Prune.Mode = cmp.Or(spec.Prune.Mode, PruneOnEvent)
	if spec.Encryption != nil {
		spec.Encryption.Provider = cmp.Or(spec.Encryption.Provider, "sops")
	}
	if spec.Journal.MaxSize == nil {
		spec.Journal.MaxSize = new(resource.MustParse("1Gi"))
	}
}
