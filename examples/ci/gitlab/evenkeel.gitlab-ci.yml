# Shows a merge request what it would do. A fork's pipeline runs in the fork,
# without this project's variables: it is compared with its base, and the result
# is linked from the merge request instead of posted.
evenkeel-diff:
  image: golang:1.26
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    SOURCE: deploy
    BUNDLE: shop # leave empty if an evenkeel.yaml names the bundles
    GIT_DEPTH: "0" # --base looks for the merge base
  before_script:
    - git clone --depth 1 "$EVENKEEL_CLONE_URL" /tmp/evenkeel
    - go -C /tmp/evenkeel install ./cmd/evenkeel
  script:
    - |
      args=(--base "$CI_MERGE_REQUEST_DIFF_BASE_SHA")
      if [ "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" ] && [ -n "${READ_ONLY_KUBECONFIG:-}" ]; then
        args=(--kubeconfig "$READ_ONLY_KUBECONFIG") # a variable of type File
      fi
      status=0
      evenkeel diff "$SOURCE" --name "$BUNDLE" "${args[@]}" -o markdown > diff.md || status=$?
      [ -s diff.md ] || echo '### evenkeel: the diff failed; see the log' > diff.md
      [ "$status" -le 1 ] # 1 only means that there are changes
  artifacts:
    when: always
    expose_as: evenkeel diff
    paths: [diff.md]
    expire_in: 1 week

evenkeel-comment:
  image: alpine:3
  needs: [evenkeel-diff]
  resource_group: evenkeel-comment-$CI_MERGE_REQUEST_IID
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID && $COMMENT_TOKEN
      when: always
  variables:
    GIT_STRATEGY: none
    MARKER: <!-- evenkeel diff -->
  before_script:
    - apk add --no-cache curl jq
  script:
    - |
      api() { curl --fail --silent --show-error --header "PRIVATE-TOKEN: $COMMENT_TOKEN" "$@"; }
      notes="$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      me=$(api "$CI_API_V4_URL/user" | jq .id)
      id="" page=1
      while [ -z "$id" ]; do
        api "$notes?per_page=100&page=$page" > notes.json
        [ "$(jq length notes.json)" -gt 0 ] || break
        id=$(jq --argjson me "$me" 'first(.[] | select(.author.id == $me and (.body | startswith(env.MARKER))) | .id)' notes.json)
        page=$((page + 1))
      done
      { echo "$MARKER"; cat diff.md; } > comment.md
      if [ -n "$id" ]; then
        api --request PUT --data-urlencode body@comment.md "$notes/$id" > /dev/null
      else
        api --data-urlencode body@comment.md "$notes" > /dev/null
      fi
