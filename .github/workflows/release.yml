name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
env:
  RUSTUP_TOOLCHAIN: "1.95"
  AWS_LC_SYS_PREBUILT_NASM: "1"

jobs:
  build:
    strategy:
      matrix:
        include:
          # The CLI needs the glibc that it was built with, and Debian's is older than the runner's.
          - {runner: ubuntu-24.04, part: cli, container: "rust:1.95-bookworm"}
          - {runner: ubuntu-24.04-arm, part: cli, container: "rust:1.95-bookworm"}
          - {runner: macos-15, part: cli}
          - {runner: macos-15-intel, part: cli}
          - {runner: windows-2025, part: cli}
          - {runner: ubuntu-24.04, part: image}
          - {runner: ubuntu-24.04-arm, part: image}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag is the version
        run: grep -F "version = \"${GITHUB_REF_NAME#v}\"" <(head -n 3 Cargo.toml)
      - run: rustup toolchain install 1.95 --profile minimal
      - if: matrix.part == 'cli'
        uses: Swatinem/rust-cache@v2
      - if: matrix.part == 'cli'
        run: scripts/release cli
      - if: matrix.part == 'image'
        run: sudo --preserve-env env "PATH=$PATH" "RELEASE_REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" scripts/release image image-aws
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}-${{ matrix.part }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
      RELEASE_RUNBOOK: ${{ github.server_url }}/${{ github.repository }}/blob/${{ github.ref_name }}/docs/runbook.md
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: sigstore/cosign-installer@v3
      - run: |
          rustup toolchain install 1.95 --profile minimal
          echo "RELEASE_REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          echo "$PWD/.tools/conda/bin" >>"$GITHUB_PATH"
      - run: scripts/release chart manifests sbom checksums
      - name: Log in, for buildah, Helm and cosign alike
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Publish and sign the image
        run: |
          for tag in "${GITHUB_REF_NAME#v}" "${GITHUB_REF_NAME#v}-aws"; do
            buildah manifest create "image:$tag"
            for archive in dist/*-"$tag"-image-*.oci.tar; do buildah manifest add "image:$tag" "oci-archive:$archive"; done
            buildah manifest push --all --digestfile digest "image:$tag" "docker://$RELEASE_REPOSITORY:$tag"
            cosign sign --yes --recursive "$RELEASE_REPOSITORY@$(cat digest)"
          done
      - name: Publish and sign the chart
        run: |
          helm push dist/*.tgz "oci://$RELEASE_REPOSITORY/charts" 2>&1 | tee pushed
          cosign sign --yes "$RELEASE_REPOSITORY/charts/aws-auth-guard@$(sed -n 's/^Digest: //p' pushed)"
      - name: Sign the checksums, and publish the files
        run: |
          cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
