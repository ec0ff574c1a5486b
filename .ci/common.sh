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

# The differential tests start a server of their own.
install_postgres() {
    if [[ -z ${POSTGRES_BIN:-} ]] && ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
        step apt-get update
        step apt-get install --yes --no-install-recommends postgresql
    fi
}
