# A tag such as v0.1.0 publishes the image, the chart and the binaries under the repository that runs this.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Check that the tag is the crate's version
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fqx "version = \"$version\"" Cargo.toml || { echo "::error::Cargo.toml is not at $version"; exit 1; }
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"
      - name: Allow the user namespace in which the image's test runs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: .ci/run

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ needs.check.outputs.image }}:${{ needs.check.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: queuewake-${{ needs.check.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Build the image, and start it
        run: |
          docker build --file deploy/Dockerfile --tag "$TAG" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
          docker run --rm --read-only --cap-drop=ALL --network=none "$TAG" crds | diff deploy/crds/queuewake.yaml -
      - name: Pack the image's binary
        run: |
          docker cp "$(docker create "$TAG"):/queuewake" queuewake
          tar --create --gzip --file "$ARCHIVE" queuewake LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}
          if-no-files-found: error
      - name: Push the image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$TAG"

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}
      VERSION: ${{ needs.check.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v5
        with: {path: dist, merge-multiple: true}
      - name: Package the chart and install.yaml
        run: |
          deploy/package.sh "$IMAGE" "$VERSION" dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME"
          cd dist
          sha256sum -- *.gz *.tgz install.yaml > SHA256SUMS
      - name: Join the images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/queuewake-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Create the release
        run: |
          flags=(--verify-tag --generate-notes)
          if [[ $VERSION == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
