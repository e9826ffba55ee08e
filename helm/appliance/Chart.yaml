apiVersion: v2
name: appliance
description: Mirrors one namespace into Git. A namespace admin can install it.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
