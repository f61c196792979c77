#!/bin/sh
# Writes a release's chart and install.yaml, which name the image that was pushed. It needs helm on the PATH.
set -eu
[ $# -eq 3 ] || [ $# -eq 4 ] || { echo "usage: $0 IMAGE-REPOSITORY VERSION FOLDER [SOURCE-URL]" >&2; exit 2; }
image=$1 version=$2 folder=$3 source=${4:+$4/}
deploy=$(dirname "$0")

fail() {
    echo "error: $1" >&2
    exit 2
}

echo "$image" | grep -Eqx '[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+' ||
    fail "$image is not an image repository: give HOST/PATH in lower case, with no tag"
echo "$source" | grep -Eqx '(https?://[A-Za-z0-9._~:/%+-]+)?' ||
    fail "$source is not a plain URL: give the one under which this version's files can be read"
grep -Fqx "version: $version" "$deploy/helm/queuewake/Chart.yaml" ||
    fail "the chart's version is not $version: set it in Cargo.toml and run \`make generate\`"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$deploy/helm/queuewake" "$work"
mkdir -p "$folder"
rename="/# No image is published/d; s|localhost/queuewake|$image|"
sed "$rename; s|runbookUrl: |&$source|" "$deploy/helm/queuewake/values.yaml" > "$work/queuewake/values.yaml"
helm package "$work/queuewake" --destination "$folder"
sed "$rename" "$deploy/install.yaml" > "$folder/install.yaml"
