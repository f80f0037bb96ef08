# The profiles rest on details that the agents change, so the agents' tests also run against their newest releases.
name: agents

on:
  schedule:
    - cron: "43 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The tests use bubblewrap and unshare, which Ubuntu otherwise keeps from ordinary users.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/update-agents
      - run: scripts/test test/agents
