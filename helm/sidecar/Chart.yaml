apiVersion: v2
name: sidecar
description: An example of an application that runs the appliance beside it, and saves through its loopback port.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
