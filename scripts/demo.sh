#!/bin/sh
# Syncs the example, shows a broken commit failing with its cause, and repairs it.
# Needs `gitops` and `git` on PATH. Works in a temporary copy, which it removes.
set -eu

example=$(CDPATH='' cd -- "$(dirname -- "$0")/../examples/repo" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

# Neither the caller's store and repository nor their Git hooks and signing settings take part.
unset GITOPS_TOKEN GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
export GITOPS_STATE="$work/state.db" GITOPS_CACHE="$work/cache" GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1

step() {
    printf '\n== %s\n' "$1"
}

# Show a command, run it, and stop unless it exits with the given code.
expect() {
    wanted=$1
    shift
    printf '\n$ %s\n' "$*"
    code=0
    "$@" || code=$?
    if [ "$code" -ne "$wanted" ]; then
        echo "demo: expected exit code $wanted, got $code" >&2
        exit 1
    fi
    [ "$code" -eq 0 ] || echo "(exit code $code)"
}

commit() {
    git add --all
    git -c user.name=Demo -c user.email=demo@example.com commit --quiet --message "$1"
}

cp -R "$example" "$work/platform"
cd "$work/platform"
git init --quiet --initial-branch=main
commit "Describe the platform"

step "1. Sync the example platform"
expect 0 gitops sync
expect 0 gitops get controlplanes

step "2. Commit a mistake: the control plane names a hook that does not exist"
sed 's/hookName: monitoring/hookName: monitorng/' "$example/control-planes/edge.yaml" >control-planes/edge.yaml
commit "Misspell the hook"
expect 1 gitops sync
expect 0 gitops get controlplanes

step "3. Repair it"
cp "$example/control-planes/edge.yaml" control-planes/edge.yaml
commit "Spell the hook correctly"
expect 0 gitops sync
expect 0 gitops get controlplanes
expect 0 gitops history
