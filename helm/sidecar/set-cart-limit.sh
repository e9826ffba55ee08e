#!/bin/sh
# The whole application: it keeps a setting in a ConfigMap, and has a save button.
set -eu

limit=${1:-}
case $limit in
'' | *[!0-9]*)
  echo "usage: set-cart-limit NUMBER" >&2
  exit 2
  ;;
esac

account=/var/run/secrets/kubernetes.io/serviceaccount
namespace=$(cat "$account/namespace")

# 1. Write through the Kubernetes API, as any application does. The token goes by
#    stdin, which keeps it out of the list of processes.
written=$(printf 'Authorization: Bearer %s' "$(cat "$account/token")" |
  curl --silent --show-error --fail --max-time 30 --cacert "$account/ca.crt" --header @- \
    --request PATCH --header 'Content-Type: application/apply-patch+yaml' \
    --data "{apiVersion: v1, kind: ConfigMap, metadata: {name: cart}, data: {limit: '$limit'}}" \
    "$API_URL/api/v1/namespaces/$namespace/configmaps/cart?fieldManager=shop&force=true")
version=$(echo "$written" | sed -n 's/.*"resourceVersion": *"\([0-9]*\)".*/\1/p')

# 2. Save exactly that write. The answer comes once the commit is on the remote.
status=$(curl --silent --show-error --fail-with-body --max-time 120 --header 'Content-Type: application/json' \
  --data @- "$APPLIANCE_URL/api/v1/commitrequests" <<END
{
  "gitTargetRef": {"name": "default"},
  "message": "Set the cart limit to $limit",
  "closeDelay": "0s",
  "waitFor": {"resources": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "cart", "resourceVersion": "$version"}]}
}
END
) || true
echo "$status"

# 3. The outcome is in the conditions, not in the HTTP status.
echo "$status" | grep -Eq '"reason": *"(Committed|AlreadyCommitted|AlreadyPresent)"'
