# shellcheck shell=bash
# Sourced by `run`, `lint` and the Python package's `test`: installs tools outside the checkout, once per version of their inputs.

interop=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/headwater
export PYTHONPYCACHEPREFIX=$cache/pycache

fingerprint() {
    cat "$@" | cksum | cut -d' ' -f1
}

# Prints the folder of a virtual environment that holds the given requirements file.
venv() {
    local requirements=$interop/$1 folder
    folder=$cache/venv-$(fingerprint "$requirements")
    if [[ ! -e $folder/ready ]]; then
        echo "Installing $1" >&2
        python3 -m venv --clear "$folder" >&2 || return
        "$folder/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2 || return
        touch "$folder/ready"
    fi
    echo "$folder"
}

# Prints the class path of the Java peer, on the given release of Paimon.
java_class_path() {
    local release=$1 project=$interop/java sources=since-1.3 folder
    [[ $release == 1.0.* ]] && sources=1.0
    folder=$cache/java-$release-$(fingerprint "$project/pom.xml" \
        "$project"/src/{main/java,"$sources"}/headwater/interop/*.java)
    if [[ ! -e $folder/ready ]]; then
        echo "Building the Java peer on Paimon $release" >&2
        mvn --batch-mode --quiet --file "$project/pom.xml" -Dpeer.output="$folder" \
            -Dpaimon.version="$release" -Drelease.sources="$sources" compile >&2 || return
        touch "$folder/ready"
    fi
    echo "$folder/classes:$(cat "$folder/class-path")"
}
