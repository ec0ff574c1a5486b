# shellcheck shell=bash
# Sourced by `run` and `full`.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# DataFusion takes minutes to compile, so its build outlives the clone.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/headwater
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
export CARGO_INCREMENTAL=0
export AWS_EC2_METADATA_DISABLED=true

step() {
    printf '\n== %s (at %d s)\n' "$*" "$SECONDS"
    "$@"
}

# The differential and client tests start a server of their own. Under root it runs as another
# user, who cannot read the cache.
install_postgres() {
    export POSTGRES_BIN=${POSTGRES_BIN:-/var/tmp/headwater-postgres/bin}
    if [[ ! -x $POSTGRES_BIN/initdb ]]; then
        step micromamba create --yes --quiet --prefix "${POSTGRES_BIN%/bin}" --channel conda-forge postgresql=18
    fi
}

install_java() {
    if ! command -v mvn >/dev/null || ! command -v javac >/dev/null; then
        step apt-get update
        step apt-get install --yes --no-install-recommends default-jdk-headless maven
    fi
}

# The tables that Java Paimon wrote are not ours to ship; their tests are skipped without them.
if [[ -z ${PAIMON_FIXTURES:-} && -d ../shared/warehouse ]]; then
    PAIMON_FIXTURES=$(cd ../shared && pwd)
    export PAIMON_FIXTURES
fi
