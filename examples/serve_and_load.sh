#!/bin/sh
# Starts a server, sends it a fixed load and stops it:
#   ort-bisect run 1.20.0 1.21.1 -- sh examples/serve_and_load.sh
set -e
port=${PORT:-8765}
url=http://127.0.0.1:$port/

python "$(dirname "$0")/serve.py" "$port" &
server=$!
trap 'kill $server; wait $server || true' EXIT

until curl --silent --noproxy '*' --output /dev/null "$url"; do
    kill -0 $server
    sleep 0.1
done
curl --silent --show-error --fail --noproxy '*' "$url?request=[1-50]"
