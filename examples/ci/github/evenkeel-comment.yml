# Keeps one comment on the pull request up to date. GitHub runs this file from
# the default branch. It checks nothing out, and treats the artifact as text.
name: evenkeel comment

on:
  workflow_run:
    workflows: [evenkeel diff]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

concurrency:
  group: evenkeel-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: evenkeel-diff
          path: ${{ runner.temp }}/artifact
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}

      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          HEAD: ${{ github.event.workflow_run.head_repository.owner.login }}:${{ github.event.workflow_run.head_branch }}
          HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
          MARKER: <!-- evenkeel diff -->
        run: |
          api="repos/$GITHUB_REPOSITORY"
          # The number comes from GitHub, never from the artifact.
          pr=$(gh api -X GET "$api/pulls" -f head="$HEAD" --jq 'first(.[] | select(.head.sha == env.HEAD_SHA) | .number)')
          [ -n "$pr" ] || exit 0 # closed, or a newer commit has its own run
          { echo "$MARKER"; head -c 65000 "$RUNNER_TEMP/artifact/diff.md"; } > comment.md
          ids=$(gh api --paginate "$api/issues/$pr/comments" \
            --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id')
          if [ -n "$ids" ]; then
            gh api --silent -X PATCH "$api/issues/comments/${ids%%$'\n'*}" -F body=@comment.md
          else
            gh api --silent "$api/issues/$pr/comments" -F body=@comment.md
          fi
