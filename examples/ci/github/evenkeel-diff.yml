# Works out what a pull request would do. This runs the pull request's version
# of the workflow, so it may write nothing: evenkeel-comment.yml posts the result.
name: evenkeel diff

on: pull_request

permissions:
  contents: read

concurrency:
  group: evenkeel-diff-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  diff:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          path: repo
          fetch-depth: 0 # --base looks for the merge base
          persist-credentials: false

      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false

      - name: Install evenkeel
        env:
          EVENKEEL_CLONE_URL: ${{ vars.EVENKEEL_CLONE_URL }}
        run: |
          git clone --depth 1 "$EVENKEEL_CLONE_URL" "$RUNNER_TEMP/evenkeel"
          go -C "$RUNNER_TEMP/evenkeel" install ./cmd/evenkeel

      - name: Diff
        env:
          SOURCE: repo/deploy
          BUNDLE: shop # leave empty if an evenkeel.yaml names the bundles
          BASE: ${{ github.event.pull_request.base.sha }}
          # GitHub gives a fork no secrets, so it is compared with its base instead.
          READ_ONLY_KUBECONFIG: ${{ secrets.READ_ONLY_KUBECONFIG }}
        run: |
          args=(--base "$BASE")
          if [ -n "$READ_ONLY_KUBECONFIG" ]; then
            (umask 077 && printf '%s' "$READ_ONLY_KUBECONFIG" > "$RUNNER_TEMP/kubeconfig")
            args=(--kubeconfig "$RUNNER_TEMP/kubeconfig")
          fi
          status=0
          evenkeel diff "$SOURCE" --name "$BUNDLE" "${args[@]}" -o markdown > diff.md || status=$?
          [ -s diff.md ] || echo '### evenkeel: the diff failed; see the log' > diff.md
          cat diff.md >> "$GITHUB_STEP_SUMMARY"
          [ "$status" -le 1 ] # 1 only means that there are changes

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evenkeel-diff
          path: diff.md
          retention-days: 1
