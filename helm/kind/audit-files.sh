#!/usr/bin/env bash
# Makes what an API server needs at its first start, which is before any chart can be
# installed: the audit policy and the webhook kubeconfig in DIR/audit, and the relay's
# token and certificate in DIR/relay. What is there already is kept.
set -euo pipefail

if [ $# -ne 2 ]; then
  echo "usage: audit-files.sh DIR RELAY_HOST:PORT" >&2
  exit 2
fi
dir=$1 address=$2
name=gitops-reverser-relay.gitops-reverser-system.svc

umask 077
mkdir -p "$dir/audit" "$dir/relay"
if [ ! -s "$dir/relay/token" ]; then
  # A config file, because the openssl of macOS has no -addext.
  printf '[req]\ndistinguished_name=dn\n[dn]\n[relay]\nsubjectAltName=DNS:%s\nbasicConstraints=critical,CA:TRUE\n' "$name" >"$dir/openssl.cnf"
  log=$(openssl req -x509 -newkey rsa:2048 -nodes -sha256 -days 3650 -subj /CN=relay -config "$dir/openssl.cnf" -extensions relay \
    -keyout "$dir/relay/tls.key" -out "$dir/relay/tls.crt" 2>&1) || { echo "$log" >&2; exit 1; }
  cp "$dir/relay/tls.crt" "$dir/relay/ca.crt"
  openssl rand -hex 24 >"$dir/relay/token"
fi

cp "$(dirname "$0")/../platform/audit-policy.yaml" "$dir/audit/policy.yaml"
cat >"$dir/audit/webhook.kubeconfig" <<END
apiVersion: v1
kind: Config
clusters:
  - name: relay
    cluster:
      server: https://$address/audit-webhook
      tls-server-name: $name
      certificate-authority-data: $(openssl base64 -A <"$dir/relay/ca.crt")
users:
  - name: relay
    user: {token: "$(cat "$dir/relay/token")"}
contexts:
  - name: relay
    context: {cluster: relay, user: relay}
current-context: relay
END
