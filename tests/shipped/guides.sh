#!/usr/bin/env bash
# guides.sh PAGE: runs a page's sh blocks in order, with the ackq that is on the PATH, and fails where one does.
# It has a network, processes, a home and an /etc of its own, so nothing outside is reached or left running.
set -Eeuo pipefail

if [[ ${2-} != --isolated ]]; then
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    tools=$(realpath "$(dirname "$0")/../../target/tools")
    timeout --foreground --verbose --signal KILL 300 \
        env -i HOME="$folder" TMPDIR="$folder" CUPS_SERVER= AWS_EC2_METADATA_DISABLED=true \
        PATH="$tools/python/bin:$tools/temporal/bin:$tools/postgres/bin:$PATH:/usr/sbin" \
        unshare --map-root-user --net --mount --pid --mount-proc --kill-child \
        bash "$(realpath "$0")" "$(realpath "$1")" --isolated </dev/null
    exit
fi

page=$1
checkout=$(realpath "$(dirname "$0")/../..")
cd "$HOME"

# The hosts that the pages name are this one, and the system trusts one certificate for them.
make_machine() {
    local hosts=(localhost {db,old,printer,queues,zebra}.example) names
    ip link set lo up
    mkdir -p etc/{ackq,ssl/certs}
    cp -r /etc/{alternatives,group,passwd} etc
    cp /etc/ssl/openssl.cnf etc/ssl
    # The printer listens on both of its name's addresses.
    printf '%s\n' "127.0.0.1 ${hosts[*]}" '::1 printer.example' >etc/hosts
    echo 'hosts: files' >etc/nsswitch.conf
    mount --bind etc /etc
    printf -v names 'DNS:%s,' "${hosts[@]}"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=example -keyout /etc/ssl/key.pem \
        -out "$certificate" -addext "subjectAltName=${names%,}" -addext basicConstraints=CA:FALSE 2>/dev/null
}
certificate=/etc/ssl/certs/ca-certificates.crt

# leave_running TEXT COMMAND…: as in another terminal, whose user waits until it has printed TEXT.
leave_running() {
    local log process
    log=$(mktemp)
    command "${@:2}" &>"$log" &
    process=$!
    until grep -qF "$1" "$log"; do
        kill -0 $process 2>/dev/null || { cat "$log" >&2 && return 1; }
        sleep 0.05
    done
}

# These three stand before the programs, for the commands that run until they are stopped.
ackq() {
    case $* in
    start*--detach*) command ackq "$@" ;;
    start*) leave_running 'ackq is listening' ackq "$@" ;;
    'worker run'*) leave_running 'ackq worker is running' ackq "$@" ;;
    'receive news') leave_running 'Listening to' ackq "$@" ;;
    consume*) command ackq consume --until-empty "${@:2}" ;;
    'worker license install'*) trust_vendor && command ackq "$@" ;;
    *) command ackq "$@" ;;
    esac || fail "ackq $*"
}

curl() {
    # By itself, curl takes a refusal for a success.
    [[ $* == *--fail* ]] || set -- "$@" --fail-with-body
    case $* in
    -N*) leave_running '< HTTP/1.1 200' curl --verbose "$@" ;;
    *) command curl --no-progress-meter "$@" ;;
    esac || fail "curl $*"
}

temporal() { leave_running 'Server:' temporal "$@"; }

fail() {
    echo "this failed: $1" >&2
    exit 1
}

configure_worker() {
    mkdir -p .local/share/ackq
    cat >.local/share/ackq/config.json
}

trust_vendor() {
    jq -n --arg key "$(openssl pkey -in vendor.pem -pubout | sed '/^-/d')" '{queues: [], license: {publicKey: $key}}' |
        configure_worker
}

server_with_queues() {
    ackq start --detach
    for queue; do ackq create "$queue"; done
}

queues_example() {
    ackq start --detach --home remote --port 443 --public-url https://queues.example --token "$1" \
        --tls-cert $certificate --tls-key /etc/ssl/key.pem
}

printer_example() {
    local -x DBUS_SYSTEM_BUS_ADDRESS=unix:path=$HOME/bus
    leave_running unix: dbus-daemon --session --nofork --print-address --address "$DBUS_SYSTEM_BUS_ADDRESS"
    ippeveprinter -r off -n printer.example -p 631 -f application/pdf -c /bin/true -d . -K . office &
    until ss -Hltn 'sport = 631' | grep -q .; do kill -0 $! && sleep 0.05 || return; done
}

stuck_orders() {
    server_with_queues print
    ackq worker printers add counter -- sh -c 'exit 75' '{file}'
    ackq worker printers add office -- true '{file}' 2>&1
    ackq worker queues add print --type ackq --queue print
    ackq worker run
    for id in order-104{2,3,4}; do
        ackq send print "$(jq -cn --arg id "$id" '{jobId: $id, printer: "counter", documents: [{text: $id}]}')"
    done
    until [[ $(ackq worker jobs | grep -c '"waiting"') == 3 ]]; do sleep 0.05; done
}

db_example() {
    # PostgreSQL refuses to run as root.
    local as_another=(unshare --map-user 1 --map-group 1)
    "${as_another[@]}" initdb --username postgres --auth trust --no-sync --pgdata db
    leave_running 'ready to accept' "${as_another[@]}" postgres -D db -k '' -h 127.0.0.1 \
        --ssl=on --ssl_cert_file=$certificate --ssl_key_file=/etc/ssl/key.pem
    first_block sql | psql --host 127.0.0.1 --username postgres --set ON_ERROR_STOP=1
    cp $certificate /etc/ackq/db-ca.pem
}

first_block() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{ /^\`\`\`\$/q; /^\`\`\`/!p }" "$page"; }

# What each page says that its reader has. One that is not listed gets nothing.
provide() {
    case ${page#"$checkout"/} in
    docs/backup.md)
        server_with_queues jobs
        ackq send jobs hello
        ackq start --detach --port 8500 --store new
        ;;
    docs/cli.md)
        TOKEN=secret
        queues_example $TOKEN
        ackq projects create shop --url https://queues.example --token $TOKEN
        ln -s /bin/true resize
        ;;
    docs/cluster.md)
        db_example
        ACKQ_TOKEN=$(ackq tokens generate)
        export ACKQ_TOKEN
        echo "$ACKQ_TOKEN" >/etc/ackq/token
        queues_example "$ACKQ_TOKEN"
        ;;
    docs/filters.md | docs/http-api.md | docs/scheduling.md | docs/sns.md | docs/sqs.md) server_with_queues ;;
    docs/limits.md)
        server_with_queues
        ackq projects create shop
        ;;
    docs/print-guide.md)
        ROOT_TOKEN=$(ackq tokens generate)
        queues_example "$ROOT_TOKEN"
        printer_example
        ;;
    docs/print-control.md) stuck_orders ;;
    docs/printing.md)
        server_with_queues print
        first_block json | configure_worker
        printer_example
        ;;
    docs/subscriptions.md)
        server_with_queues orders jobs
        ackq send jobs cat.png
        ln -s /bin/true resize
        ;;
    docs/tls.md)
        ackq tokens generate >token
        cp $certificate fullchain.pem
        cp /etc/ssl/key.pem privkey.pem
        ;;
    docs/ui.md) ackq worker run ;;
    esac
}

# Each line keeps its number. The checkout's scripts are long runs and benchmarks, so they only have to exist.
awk -v checkout="$checkout" '
    /^ *```/ { is_shell = /```(sh|bash|shell)$/; print ""; next }
    !is_shell { print ""; next }
    $1 ~ /^scripts\// { print "test -x \"" checkout "/" $1 "\""; next }
    { sub(/ & *(#.*)?$/, ""); print }
' "$page" >commands

trap 'echo "failed at line $LINENO of ${BASH_SOURCE[0]}: $BASH_COMMAND" >&2' ERR
make_machine
provide >/dev/null
# shellcheck source=/dev/null
source ./commands
