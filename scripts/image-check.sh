#!/usr/bin/env bash
# `make image-check`: build the Dockerfile and run the result, with no Docker engine and no image registry.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
    echo "image-check: $*" >&2
    exit 1
}

((EUID == 0)) || fail "debootstrap and chroot need root."
for program in buildah debootstrap curl python3; do
    command -v "$program" >/dev/null || fail "$program is missing; install the Debian package of that name."
done

work=$(mktemp -d)
server=
trap 'stop; rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # OCI format drops HEALTHCHECK
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run")

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
url=http://127.0.0.1:$port
key=$(python3 -c 'import secrets; print(secrets.token_hex(24))')

make_base() {
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$work/base" \
        >"$work/debootstrap.log" 2>&1 || fail "debootstrap failed: $(tail "$work/debootstrap.log")"
    # pip in the build should trust what the host trusts, such as a company's package proxy.
    local certificates=/etc/ssl/certs/ca-certificates.crt base
    cp "$certificates" "$work/base$certificates"
    base=$("${buildah[@]}" from scratch)
    "${buildah[@]}" add --quiet "$base" "$work/base" /
    "${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --env "PIP_CERT=$certificates" "$base"
    "${buildah[@]}" commit --quiet --rm "$base" coverset-base >/dev/null
}

# Prints a list from the image's configuration, one word a line.
configured() {
    "${buildah[@]}" inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" coverset |
        sed '/^$/d'
}

inside() {
    "${buildah[@]}" run --volume "$work/data:/data" --env "COVERSET_ADMIN_KEY=$key" "$container" -- "$@"
}

# A new container each time, so that nothing but the volume can carry records over.
start() {
    container=$("${buildah[@]}" from --pull-never coverset)
    "${buildah[@]}" config --volume /data- "$container" # Else buildah mounts a volume of its own over ours.
    # A chroot shares the host's network and process ids: hence the address, and the pid file.
    # shellcheck disable=SC2016
    inside sh -c 'echo $$ >/data/pid && exec "$@"' sh "${command[@]}" --host 127.0.0.1 --port "$port" &
    server=$!
    curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors --output /dev/null \
        "$url/readyz" || fail "the service did not become ready."
}

stop() {
    [[ -n $server ]] || return 0
    if kill "$(cat "$work/data/pid")"; then
        wait "$server" || true
    fi
    server=
}

get() {
    curl --silent --show-error --fail --noproxy '*' --header "Authorization: Bearer $key" "$url$1"
}

predictions() {
    get "/v1/predictions?limit=1000"
}

echo "== Making a Debian base image"
make_base

echo "== Building the Dockerfile"
"${buildah[@]}" build --pull-never --build-arg BASE_IMAGE=localhost/coverset-base --tag coverset .
mapfile -t command < <(configured Entrypoint && configured Cmd)
mapfile -t health_check < <(configured Healthcheck.Test | sed -e 1d -e "s/8000/$port/")

echo "== Serving"
# Like an engine, give the new volume the owner and mode of the image's directory.
container=$("${buildah[@]}" from --pull-never coverset)
cp --archive "$("${buildah[@]}" mount "$container")/data" "$work/data"
! inside "${health_check[@]}" 2>/dev/null || fail "the health check passes with no service running."
start
owner=$(stat --format=%u "$work/data/coverset.db")
((owner != 0)) || fail "the service runs as root."
inside "${health_check[@]}" || fail "the health check fails."
inside coverset demo --url "$url"
before=$(predictions)
[[ $before == *pred_* ]] || fail "the demo left no records."
[[ $(get /) == */console/predictors/digits* ]] || fail "the console does not list the demo's predictor."
for file in app/console/static/*; do
    [[ $(get "/static/${file##*/}") == "$(<"$file")" ]] || fail "the console lacks $file."
done

echo "== Restarting"
stop
start
[[ $(predictions) == "$before" ]] || fail "the records changed across a restart."
stop

echo "image-check passed: not root, healthy, the console is served, and the demo's records survived a restart."
