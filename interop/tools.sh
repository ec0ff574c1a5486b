# shellcheck shell=bash
# Sourced by `run` and `lint`: installs tools outside the checkout, once per version of their inputs.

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

# Prints the class path of the Java peer.
java_class_path() {
    local project=$interop/java folder
    folder=$cache/java-$(fingerprint "$project/pom.xml" "$project"/src/main/java/headwater/interop/*.java)
    if [[ ! -e $folder/ready ]]; then
        echo "Building the Java peer" >&2
        mvn --batch-mode --quiet --file "$project/pom.xml" -Dpeer.output="$folder" compile >&2 || return
        touch "$folder/ready"
    fi
    echo "$folder/classes:$(cat "$folder/class-path")"
}
