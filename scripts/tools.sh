# Finds the tools that the tests and checks need, and installs those that are missing. To be sourced.

servers="mosquitto mosquitto-clients activemq nats-server postgresql default-jdk-headless libactivemq-java python3-zeep
iproute2 libfaketime g++ make zlib1g-dev"

has() {
    command -v "$1" >/dev/null 2>&1
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs Debian packages, or stops with their names where there is no apt.
install_packages() {
    if ! has apt-get; then
        echo "error: install your system's equivalent of these Debian packages, then try again: $*" >&2
        exit 1
    fi
    echo "installing $*" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

need_rust() {
    # It links every Rust program, and builds the allocator.
    has cc || install_packages gcc libc6-dev
    has cargo || PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
    if ! has cargo; then
        has curl || install_packages curl ca-certificates
        echo "installing Rust in ${CARGO_HOME:-$HOME/.cargo}" >&2
        # Not piped, so that a download that fails or breaks off stops here.
        installer=$(curl --proto '=https' --tlsv1.2 --silent --show-error --fail https://sh.rustup.rs)
        sh -c "$installer" rustup-init -y --no-modify-path
    fi
}

# For the console, which the build may then not leave out.
need_node() {
    has npm || install_packages nodejs npm
    if ! node -e 'const [a, b] = process.versions.node.split("."); process.exit(+!(a > 22 || b >= { 20: 19, 22: 12 }[a]))'; then
        echo "error: the console needs Node.js 20.19, or 22.12 and later, and this is $(node --version); see nodejs.org" >&2
        exit 1
    fi
    export WAYSIDE_CONSOLE=required
}

# The other ends of the connectors, the clients of the UNICORN test, a clock that jumps, and what builds librdkafka.
need_servers() {
    if ! has dpkg-query; then
        echo "note: the tests need your system's equivalent of these Debian packages: $servers" >&2
        return
    fi
    missing=
    for package in $servers; do
        status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) || true
        [ "$status" = installed ] || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    # The tests start their own servers, so the packages are told to start none, now or at the next boot.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'as_root rm -f $policy' EXIT
        trap 'exit 130' HUP INT TERM
        printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
        as_root chmod +x $policy
        install_packages $missing
        as_root rm $policy
        trap - EXIT HUP INT TERM
    else
        install_packages $missing
    fi
    for package in $missing; do
        case $package in mosquitto | activemq | nats-server | postgresql)
            ! has systemctl || as_root systemctl disable --quiet "$package" || true
        esac
    done
}

need_chromium() {
    [ -n "${CHROMIUM:-}" ] || has chromium || has chromium-browser || has google-chrome || install_packages chromium
}

# Sets FLINK_HOME, if it is not set, to a Flink under the given repository's target/. Flink's makers publish its jars
# and its scripts as two packages on PyPI; no Python code of theirs is kept or run.
need_flink() {
    has javac || install_packages default-jdk-headless
    has python3 || install_packages python3
    [ -z "${FLINK_HOME:-}" ] || return 0
    flink=2.3.0
    export FLINK_HOME="$1/target/flink/$flink"
    [ ! -d "$FLINK_HOME" ] || return 0
    echo "fetching Flink $flink into $FLINK_HOME" >&2
    python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
    parts=$FLINK_HOME.parts
    rm -rf "$parts"
    mkdir -p "$parts"
    # The scripts are the same for every platform, so the wheel of one serves all.
    cat >"$parts/requirements.txt" <<REQUIREMENTS
apache-flink==$flink --hash=sha256:0e5f612704de1610b153e919c0564b62ad513cddfcf4960f5a021658cdf41a13
apache-flink-libraries==$flink --hash=sha256:38ece876553286b3a285cf344c2d2038f8a7ca10da5df54d5107250386d64151
REQUIREMENTS
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --python-version 3.11 \
        --platform manylinux2014_x86_64 --dest "$parts" --requirement "$parts/requirements.txt"
    for wheel in "$parts"/*.whl; do python3 -m zipfile -e "$wheel" "$parts"; done
    mkdir "$parts/home" "$parts/home/plugins"
    for part in bin conf lib licenses log; do mv "$parts/pyflink/$part" "$parts/home/"; done
    chmod +x "$parts"/home/bin/*
    mv "$parts/home" "$FLINK_HOME"
    rm -rf "$parts"
}
