# Publishes the archives, their checksums, the krew manifest, the image and the chart for a tag such as v1.2.3.
# The repository variable REGISTRY must name the host of GitHub's container registry.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  publish:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    defaults:
      run:
        shell: bash
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - name: Name the image
        run: |
          : "${REGISTRY:?Set the repository variable REGISTRY}"
          version=${GITHUB_REF_NAME#v}
          {
            echo "VERSION=$version"
            echo "IMAGE=$REGISTRY/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >>"$GITHUB_ENV"
      - name: Build
        run: |
          make dist DISTFLAGS="-version v$VERSION -url $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download"
          make image DISTFLAGS="-version v$VERSION"
          sed -i "s|^  repository: podberth$|  repository: $IMAGE|" deploy/chart/values.yaml
          grep -qxF "  repository: $IMAGE" deploy/chart/values.yaml
          helm package deploy/chart --version "$VERSION" --app-version "$VERSION" --destination dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          skopeo login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy --all oci:dist/image "docker://$IMAGE:$VERSION"
          helm push "dist/podberth-$VERSION.tgz" "$CHARTS"
          prerelease=false
          [[ $VERSION != *-* ]] || prerelease=true
          gh release create "v$VERSION" --verify-tag --generate-notes --prerelease="$prerelease" \
            dist/podberth_* dist/checksums.txt dist/podberth.yaml "dist/podberth-$VERSION.tgz"
