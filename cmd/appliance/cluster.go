package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/reverser/reverser/internal/usage"
)

// clusterFlags choose a cluster and a namespace. Commands embed them with `embed:""`.
type clusterFlags struct {
	Kubeconfig string `placeholder:"FILE" help:"Kubeconfig file. The default is kubectl's, or in a pod its service account."`
	Context    string `placeholder:"NAME" help:"Context in the kubeconfig."`
	Namespace  string `short:"n" placeholder:"NAME" help:"Namespace. The default is the context's, or in a pod its own."`
}

// load reads the kubeconfig. It does not contact the API server.
func (f clusterFlags) load() (config *rest.Config, namespace string, err error) {
	// The client's own log would repeat, in another format, errors that are reported anyway.
	klog.SetLogger(logr.Discard())

	if f.Namespace != "" && len(validation.IsDNS1123Label(f.Namespace)) > 0 {
		return nil, "", usage.Errorf("--namespace %q is not the name of a namespace", f.Namespace)
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: f.Context}
	overrides.Context.Namespace = f.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)

	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured; give --kubeconfig, or set KUBECONFIG")
	}
	if err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot use the kubeconfig: %s; check --kubeconfig and --context", strings.TrimSpace(err.Error()))
	}
	hideURLCredentials(config)
	config.UserAgent = "gitops-reverser/" + buildVersion()
	config.WarningHandler = rest.NoWarnings{}
	return config, namespace, nil
}

// hideURLCredentials moves a login out of the server's address, which messages show.
// As it did there, it takes the place of a token.
func hideURLCredentials(config *rest.Config) {
	server, err := url.Parse(config.Host)
	if err != nil || server.User == nil {
		return
	}
	config.Username = server.User.Username()
	config.Password, _ = server.User.Password()
	config.BearerToken, config.BearerTokenFile, server.User = "", "", nil
	config.Host = server.String()
}
