package main

import (
	"context"

	"github.com/reverser/reverser/control"
)

type doctorCommand struct {
	Flags runCommand `embed:""`
}

func (*doctorCommand) Help() string {
	return `Give it the flags or variables of run, and run it as the same user. It changes nothing, and works beside a running
appliance, which it asks at --status-listen about audit. Each failure ends with its fix, and the exit code is then 1.

In the chart's pod the variables are set.

Examples:

    appliance doctor -n shop --repo https://git.example.com/team/config.git --git-secret git-creds
    appliance doctor -n shop --config reverser.yaml
    kubectl exec -n shop gitops-reverser-0 -- appliance doctor`
}

func (c *doctorCommand) Run(ctx context.Context, std streams) error {
	if err := c.Flags.checkUsage(); err != nil {
		return err
	}
	opts := c.Flags.options(std)
	var err error
	if opts.Config, opts.Namespace, err = c.Flags.Cluster.load(); err != nil {
		return err
	}
	healthy, err := control.Doctor(ctx, opts)
	if err == nil && !healthy {
		return errFindings
	}
	return err
}
